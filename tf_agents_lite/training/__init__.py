"""The collector, the loop and evaluation."""
