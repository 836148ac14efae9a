"""From a request to a run's parts: planning, validating, resuming and building."""
