"""Keras models from raw observations to actions: preprocessor, encoder, memory and heads.

Their forward passes use `keras.ops`, so the same code trains on TensorFlow's tensors and, called on
symbolic ones, builds the Functional model that `policy.model` returns.
"""
