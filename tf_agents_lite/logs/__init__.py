"""Reads logs: files and DataFrames, the types of their columns, and the features made of them."""
