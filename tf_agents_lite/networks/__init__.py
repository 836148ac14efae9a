"""Keras networks, from raw observations to actions."""
