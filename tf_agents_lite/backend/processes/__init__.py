"""Worker processes: for environments, for A3C and for seeds."""
