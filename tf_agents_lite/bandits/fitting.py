"""The prior of a user's bandit, as far as the means that it reports tell it."""

from contextlib import chdir, closing

import numpy as np

from tf_agents_lite.config.priors import BanditProblem
from tf_agents_lite.envs.adapters import calls
from tf_agents_lite.envs.adapters.requests import answer
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.random_play import RandomActions

FITTING_STEPS = 400  # one in each of so many tasks


def fitted_problem(env_def: EnvDefinition) -> BanditProblem:
    """Pull one arm in each of many tasks. The prior is one for all arms: a Beta if every reward
    was 0 or 1, else a Gaussian. Nothing is known of the horizon."""
    actions, means, rewards, pulled = RandomActions(env_def.spec), [], [], []
    with chdir("."), closing(env_def.make()) as env:
        for requests in env_def.requests:
            answer(env, requests[0])
        for seed in range(FITTING_STEPS):
            _, reward, *_, info = calls.step(env, actions(env, *calls.reset(env, seed)))
            means += info["means"]
            rewards.append(np.asarray(reward, float).item())
            pulled.append(info["best_mean"] - info["regret"])
    if set(rewards) <= {0, 1} and 0 <= min(means) < max(means) <= 1:
        return BanditProblem.of({"fit": means}, pulls=1)
    spread = float(np.std(means)) or 1.0
    noise = np.sqrt(np.mean(np.square(np.subtract(rewards, pulled))))
    noise = float(np.clip(noise, 1e-3 * spread, 1e3 * spread))
    return BanditProblem.of({"gaussian": [np.mean(means), spread]}, pulls=1, noise=noise)
