"""One traffic light on the SUMO simulator, through sumo-rl. Needs the extra `sumo`."""

from importlib import resources
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

try:
    import sumo  # noqa: F401  # sets SUMO_HOME, which sumo_rl needs
    import sumo_rl
except ModuleNotFoundError as error:
    raise ImportError("the traffic example needs the 'sumo' extra") from error

NETWORK = resources.files("sumo_rl") / "nets/2way-single-intersection/single-intersection.net.xml"
STEP_SECONDS, YELLOW, MIN_GREEN, MAX_GREEN = 5, 2, 5, 60


class TrafficLight(gym.Wrapper[Any, Any, Any, Any]):
    """Chooses one of four green phases. The return is minus the minutes that all vehicles wait."""

    def __init__(self, seconds: int = 1800) -> None:
        simulator = sumo_rl.SumoEnvironment(
            net_file=str(NETWORK),
            route_file=str(Path(__file__).with_suffix(".rou.xml")),
            num_seconds=seconds,
            delta_time=STEP_SECONDS,
            yellow_time=YELLOW,
            min_green=MIN_GREEN,
            reward_fn=minutes_waited,
            single_agent=True,
            add_system_info=False,
            add_per_agent_info=False,
            sumo_warnings=False,
            additional_sumo_cmd="--no-step-log",
        )
        super().__init__(simulator)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self.np_random = np.random.default_rng(seed)
        # Left alone, sumo-rl would replay the first episode's traffic in every later one.
        simulator: Any = self.unwrapped
        simulator.sumo_seed = int(self.np_random.integers(2**31))
        observation, info = self.env.reset()
        return observation, info | self._mask()

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, info | self._mask()

    def _mask(self) -> dict[str, np.ndarray]:
        """A green must last for MIN_GREEN, and must end after MAX_GREEN."""
        (light,) = self.env.get_wrapper_attr("traffic_signals").values()
        is_current = np.arange(light.num_green_phases) == light.green_phase
        green = light.time_since_last_phase_change - YELLOW
        return {"action_mask": np.where(is_current, green < MAX_GREEN, green >= MIN_GREEN)}


def minutes_waited(light: Any) -> float:
    """Vehicles that a full lane keeps outside count too, or a jam would pay."""
    waiting = light.get_total_queued() + len(light.sumo.simulation.getPendingVehicles())
    return -waiting * STEP_SECONDS / 60


def fixed_plan(env: Any, observation: Any, straight: int = 4, left: int = 2) -> int:
    """The phases in turn, for so many steps each."""
    cycle = np.repeat(range(4), [straight, left] * 2)
    return int(cycle[int(env.unwrapped.sim_step) // STEP_SECONDS % len(cycle)])


gym.register("TrafficLight-v0", TrafficLight)
