"""Scores, diagnoses and plots."""
