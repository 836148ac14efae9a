"""Bandit rules, `Bandit`, and learning from a log."""
