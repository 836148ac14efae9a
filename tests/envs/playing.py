"""Plays environments as the collector would, but with no policy or run."""

import contextlib

from tf_agents_lite.config.settings import EnvSettings
from tf_agents_lite.envs.factory import make_vector_env
from tf_agents_lite.envs.finding import find_env


def play(factory, steps=5, action=0, **settings):
    """Return the `TimeStep`s of two copies of what `factory` makes."""
    return play_defined(find_env(None, {}, factory), [action] * steps, **settings)[1]


def play_defined(env_def, actions, info_keys=(), **settings):
    """Return the first observation, and the `TimeStep` of each action, which all copies take."""
    settings = EnvSettings(**{"num_processes": 2} | settings)
    with contextlib.closing(make_vector_env(env_def, settings, 0, info_keys)) as env:
        first, blank = env.reset(0)[1], env_def.spec.action.blank(env.size)["action"]
        return first, [
            env.step((), {"action": blank + a}, None, t)[1] for t, a in enumerate(actions)
        ]
