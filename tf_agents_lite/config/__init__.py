"""Typed settings, and how flags, files and presets become them. Loads no TensorFlow."""
