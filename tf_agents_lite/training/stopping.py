"""When a run is over."""

from tf_agents_lite.config.settings import Settings


def total_updates(settings: Settings) -> int:
    return -(-settings.max_timesteps // (settings.num_steps * settings.num_processes))


def stop_reason(
    settings: Settings, steps: int, episodes: int, seconds: float, mean_return: float | None
) -> str | None:
    """Return the name of the first limit that has been reached."""
    reached = {
        "max_timesteps": steps,
        "max_episodes": episodes,
        "max_seconds": seconds,
        "target_return": mean_return,
    }
    for name, value in reached.items():
        limit = getattr(settings, name)
        if limit is not None and value is not None and value >= limit:
            return name
    return None
