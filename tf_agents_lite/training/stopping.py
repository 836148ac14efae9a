"""When a run is over."""

from tf_agents_lite.config.settings import BaseSettings

LIMITS = ("max_timesteps", "max_episodes", "max_seconds", "target_return")


def stop_reason(
    settings: BaseSettings, steps: int, episodes: int, seconds: float, mean_return: float | None
) -> str | None:
    """Return the name of the first limit that has been reached."""
    for name, value in zip(LIMITS, (steps, episodes, seconds, mean_return), strict=True):
        limit = getattr(settings, name)
        if limit is not None and value is not None and value >= limit:
            return name
    return None
