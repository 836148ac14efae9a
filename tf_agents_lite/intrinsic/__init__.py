"""Parts that relabel a rollout before the agent learns from it."""
