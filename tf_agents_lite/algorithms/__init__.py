"""The algorithms, one home each. A home's `__init__.py` declares it, and loads no TensorFlow."""
