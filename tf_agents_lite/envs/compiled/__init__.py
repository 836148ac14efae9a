"""Environments written in TensorFlow."""
