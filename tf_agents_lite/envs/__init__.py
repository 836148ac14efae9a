"""Environments behind one batched contract."""
