"""Several agents as one environment."""
