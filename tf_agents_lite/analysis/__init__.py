"""Scores, classical bandit rules and plots."""
