"""The prior of a user's bandit, as far as the means that it reports tell it."""

import numpy as np

from tf_agents_lite.config.priors import BanditProblem
from tf_agents_lite.data import TimeStep
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.random_play import random_player

FITTING_STEPS = 400  # one in each of so many tasks


def fitted_problem(env_def: EnvDefinition) -> BanditProblem:
    """Pull one arm in each of many tasks. The prior is one for all arms: a Beta if every reward
    was 0 or 1, else a Gaussian. Nothing is known of the horizon."""
    steps: list[TimeStep] = []
    with random_player(env_def, ("means", "best_mean", "regret")) as player:
        while player.steps < FITTING_STEPS:
            player.reset(seed=len(steps))
            steps.append(player.step())
    means = np.ravel([step.info["means"] for step in steps]).tolist()
    rewards = np.ravel([step.reward for step in steps])
    pulled = np.ravel([step.info["best_mean"] - step.info["regret"] for step in steps])
    if set(rewards) <= {0, 1} and 0 <= min(means) < max(means) <= 1:
        return BanditProblem.of({"fit": means}, pulls=1)
    spread = float(np.std(means)) or 1.0
    noise = np.sqrt(np.mean(np.square(rewards - pulled)))
    noise = float(np.clip(noise, 1e-3 * spread, 1e3 * spread))
    return BanditProblem.of({"gaussian": [np.mean(means), spread]}, pulls=1, noise=noise)
