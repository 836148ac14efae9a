"""Simulators that need preprocessing or a backend of their own."""
