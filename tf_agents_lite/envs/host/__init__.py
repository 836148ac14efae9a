"""Gymnasium's environments and vectors, stepped in Python."""
