"""What the process that `forked.py` forks from has imported. It runs no TensorFlow operation."""

import importlib

from tf_agents_lite.backend import runtime

runtime.claim_process()
for name in ("experiment.building", "training.loop", "analysis.plots", "cli.main"):
    importlib.import_module(f"tf_agents_lite.{name}")
