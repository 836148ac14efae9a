"""Classical bandit rules."""
