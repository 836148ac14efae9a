"""One run on several processes, devices or machines."""
