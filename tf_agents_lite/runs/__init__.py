"""The run folder: checkpoints, logs and the saved policy."""
