"""A contextual rule in an environment: choose, pull, learn. It all runs in NumPy."""

import functools
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import optree

from tf_agents_lite.algorithms.contextual import ContextualBandit
from tf_agents_lite.backend.compute import Compute
from tf_agents_lite.backend.strategy import SINGLE, Strategy
from tf_agents_lite.bandits import saving
from tf_agents_lite.bandits.bandit import Bandit
from tf_agents_lite.bandits.contexts import flattened
from tf_agents_lite.bandits.rule import Pulls
from tf_agents_lite.data import Nest
from tf_agents_lite.envs.assignments import as_requests
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.factory import training_env
from tf_agents_lite.envs.requests import Request
from tf_agents_lite.networks.linear_head import LinearHeadNetwork
from tf_agents_lite.ops.random import Stream
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.spaces import MASK, Arrays, under
from tf_agents_lite.training.base_runner import BaseRunner, Results


class BanditLearner(NamedTuple):
    """The arguments of `BanditRunner`. The rule does the learning."""

    actor: Actor
    settings: ContextualBandit
    strategy: Strategy
    env_def: EnvDefinition


class _Player:
    """A bandit on its own copies of the environment."""

    def __init__(
        self, name: str, bandit: Bandit, settings: ContextualBandit, env_def: EnvDefinition
    ) -> None:
        self.name, self.bandit, self.env = (
            name,
            bandit,
            training_env(env_def, settings, SINGLE.shard),
        )
        self.learning_seconds = 0.0
        self._settings, self._noise = settings, Stream(settings.seed, "actions")
        self._sums, self._regret = ("return", "length", *env_def.episode_sums), 0.0

    def reset(self, update: int) -> None:
        self._observation = self.env.reset(update)[1]
        self._totals = dict.fromkeys(self._sums, np.zeros(self.env.size))

    def play(self, update: int) -> Results:
        """Take `num_steps` steps and learn from them. The results lack the axis of updates."""
        campaign, leaves = self.bandit.campaign, self.env.spec.observation.leaves
        noises = self._noise.uniform_array(update, [self._settings.num_steps, self.env.size, 1])
        rows = []
        for clock, noise in enumerate(noises, update * len(noises)):
            context = flattened(leaves, [self._observation[leaf.name] for leaf in leaves])
            mask = self._observation[MASK].astype(bool) if MASK in self._observation else None
            edges = campaign.split(context, mask, None).cumsum(1)
            arms = (edges <= noise * edges[:, -1:]).sum(1)
            action = {"action": campaign.arms.array[arms].astype(np.int32)}
            step = self.env.step((), action, None, clock)[1]
            gains = {**step.info, "return": step.reward, "length": 1}
            totals = {name: total + gains[name] for name, total in self._totals.items()}
            done = step.terminated | step.truncated
            self._totals = {name: np.where(done, 0.0, total) for name, total in totals.items()}
            self._observation = step.observation
            rows.append((context, arms, step.reward, done, totals, step.info))
        context, arms, rewards, done, totals, info = _stacked(rows)

        started = time.perf_counter()
        campaign.rule.update(Pulls(np.vstack(context), arms.ravel(), rewards.ravel().astype(float)))
        self.learning_seconds += time.perf_counter() - started
        metrics = {"reward": rewards.mean()}
        if "regret" in totals:
            self._regret += info["regret"].astype(float).sum()
            metrics |= {"regret": info["regret"].mean(), "total_regret": self._regret}
        logged = {name: info[name] for name in self._settings.log_info if name in info}
        return Results({f"{self.name}/{k}": x for k, x in metrics.items()}, done, totals, logged)

    def snapshot(self, prefix: str = "") -> Callable[[], Arrays]:
        arrays = saving.in_checkpoint(*self.bandit.state()) | {
            "total_regret": np.array(self._regret)
        }
        arrays |= {f"collector/totals/{name}": total for name, total in self._totals.items()}
        of_env = self.env.snapshot()
        return lambda: (
            {prefix + name: array for name, array in arrays.items()}
            | {f"{prefix}env/{name}": array for name, array in of_env().items()}
        )

    def restore(self, arrays: Arrays, updates: int) -> str | None:
        self.bandit.campaign.rule.restore(saving.state_in(Path("The checkpoint"), arrays)[1])
        self._regret = float(arrays["total_regret"])
        self.reset(updates)
        if problem := self.env.restore(under("env", arrays)):
            self.reset(updates)
        else:
            self._observation = under("env/observation", arrays)
            self._totals = {name: arrays[f"collector/totals/{name}"] for name in self._sums}
        return problem


class BanditRunner(BaseRunner):
    """The actor's network follows the rule's model of the rewards, for `eval` and `export`. A
    greedy baseline plays the same episodes beside the rule."""

    def __init__(self, parts: BanditLearner, compute: Compute) -> None:
        actor, settings, _, env_def = parts
        super().__init__(actor, settings, env_def, compute, actor.weights)
        self._network = network = cast(LinearHeadNetwork, actor.networks[0])
        (action,) = env_def.spec.action.leaves
        arms = (action.space.start + np.arange(action.space.n)).tolist()
        make = functools.partial(
            Bandit, arms=arms, features=network.mean.shape[0], seed=settings.seed
        )
        bandits = {
            "bandit": make(
                settings.rule,
                exploration=settings.exploration,
                min_probability=settings.min_probability,
                encoder=network.encoder,
                custom_objects=actor.custom.objects,
            )
        }
        if settings.greedy_baseline:
            bandits["greedy"] = make("linucb", exploration=0)
        self._own, *self._baselines = (_Player(*x, settings, env_def) for x in bandits.items())
        self._spent = np.zeros(2)  # updates, and their seconds

    def start(self) -> None:
        for player in (self._own, *self._baselines):
            player.reset(self.updates)
        self._values = self._read_variables()

    def advance(self, count: int, total_updates: int, episodes_left: int) -> Results:
        rows: list[Results] = []
        while len(rows) < count and episodes_left > 0:
            update, started = self.updates + len(rows), time.perf_counter()
            rows.append(self._own.play(update))
            self._spent += 1, time.perf_counter() - started
            episodes_left -= rows[-1].done.sum()
            for player in self._baselines:
                rows[-1].metrics.update(player.play(update).metrics)
                self.env_def.extra_steps.add(self.rollout_size)
        self._network.assign(self._own.bandit.campaign.contextual.reward_model())
        self.updates, self._values = self.updates + len(rows), self._read_variables()
        return Results(*_stacked(rows))

    def request(self, requests: Sequence[Request]) -> list[object]:
        for player in self._baselines:  # so that all go on playing the same task
            player.env.request(requests)
        answers, self.changes = self._own.env.request(requests), self._own.env.changes
        return answers

    def snapshot(self) -> Callable[[], Arrays]:
        weights = {name: value.numpy() for name, value in self._values.items()}
        parts = [self._own.snapshot(), *(x.snapshot(f"{x.name}/") for x in self._baselines)]
        return lambda: weights | {name: x for part in parts for name, x in part().items()}

    def restore(self, arrays: Arrays, updates: int) -> str | None:
        self._assign(arrays, updates)
        self._values = self._read_variables()
        for player in self._baselines:
            player.restore(under(player.name, arrays), updates)
        problem = self._own.restore(arrays, updates)
        self.restored_requests = as_requests(self._own.env.assigned)
        return problem

    def profile(self) -> dict[str, float]:
        (updates, whole), stepping, learning = (
            self._spent,
            self._own.env.seconds,
            self._own.learning_seconds,
        )
        parts = {"environment": stepping, "acting": whole - stepping - learning, "update": learning}
        return {name: float(seconds / max(updates, 1)) for name, seconds in parts.items()}

    def close(self, error: BaseException | None = None) -> None:
        for player in (self._own, *self._baselines):
            player.env.close()


def _stacked(rows: Sequence[Nest]) -> Nest:
    return optree.tree_map(lambda *parts: np.array(parts), *rows)
