"""Adapters from other libraries' environments to `VectorEnv`."""
