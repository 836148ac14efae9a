"""In-graph tasks for memory.py. As a script, with a label and a number of seeds, it trains `--meta`
on those in `UNSEEN`, with whichever version of the package is on the path."""

import abc
import sys
from pathlib import Path

import numpy as np
from common import RESULTS, print_table
from gymnasium import spaces
from meta import measured, seconds

import tf_agents_lite as tal
from tf_agents_lite.backend import runtime

if __name__ == "__main__":
    runtime.claim_process()  # before TensorFlow loads
runtime.load_tensorflow()
runtime.use_threads(1, is_required=True)  # after a restart, scoring may come before training

import tensorflow as tf  # noqa: E402

BUDGET = 400_000
Tensors = dict[str, tf.Tensor]


def choices(noise: tf.Tensor, count: int) -> tf.Tensor:
    return tf.minimum(tf.cast(noise * count, tf.int32), count - 1)


def at(table: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    return tf.gather(table, index, batch_dims=1)


class Task(tal.GraphEnv):
    """A hidden task that lasts `steps`. Its state's "seen" is the observation."""

    steps: int

    @abc.abstractmethod
    def draw(self, noise: tf.Tensor) -> Tensors: ...

    @abc.abstractmethod
    def play(
        self, state: Tensors, action: tf.Tensor, noise: tf.Tensor
    ) -> tuple[Tensors, tf.Tensor]:
        """Return the parts of the state that change, and the reward."""

    def reset(self, noise: tf.Tensor) -> Tensors:
        return self.draw(noise) | {"time": tf.zeros(noise.shape[:1], tf.int32)}

    def step(self, state: Tensors, action: tf.Tensor, noise: tf.Tensor) -> tal.Transition:
        (changes, reward), time = self.play(state, action, noise), state["time"] + 1
        state = state | changes | {"time": time}
        return tal.Transition(state, tf.cast(reward, tf.float32), time >= self.steps)

    def observe(self, state: Tensors) -> tf.Tensor:
        return state["seen"]


class Pairs(Task):
    """16 keys are shown in turn, each with one of 4 values. After 50 blank steps, each key is shown
    alone, in a new order, and naming its value pays 1 / 16. A 0 in the observation is a blank."""

    observation_space, action_space = spaces.MultiDiscrete([17, 5]), spaces.Discrete(4)
    steps, reset_noise = 82, 48

    def draw(self, noise: tf.Tensor) -> Tensors:
        values = 1 + choices(noise[:, :16], 4)
        shown, asked = (tf.argsort(part) for part in tf.split(noise[:, 16:], 2, 1))

        def placed(part: tf.Tensor, start: int) -> tf.Tensor:
            return tf.pad(part, [[0, 0], [start, 67 - start]])

        return {
            "keys": placed(1 + shown, 0) + placed(1 + asked, 66),
            "values": placed(at(values, shown), 0),
            "answers": placed(at(values, asked), 66),
        }

    def play(
        self, state: Tensors, action: tf.Tensor, noise: tf.Tensor
    ) -> tuple[Tensors, tf.Tensor]:
        return {}, tf.cast(at(state["answers"], state["time"]) == 1 + action, tf.float32) / 16

    def observe(self, state: Tensors) -> tf.Tensor:
        return tf.stack([at(state[name], state["time"]) for name in ("keys", "values")], 1)


class Cues(Task):
    """Each of 8 cues has its own right arm among 3, which pays with chance 0.9, the rest 0.1."""

    observation_space, action_space = spaces.Discrete(8), spaces.Discrete(3)
    steps, reset_noise, step_noise = 60, 9, 2

    def draw(self, noise: tf.Tensor) -> Tensors:
        return {"arms": choices(noise[:, 1:], 3), "seen": choices(noise[:, 0], 8)}

    def play(
        self, state: Tensors, action: tf.Tensor, noise: tf.Tensor
    ) -> tuple[Tensors, tf.Tensor]:
        chance = tf.where(at(state["arms"], state["seen"]) == action, 0.9, 0.1)
        return {"seen": choices(noise[:, 0], 8)}, noise[:, 1] < chance


class CardSorting(Task):
    """A card has 3 features of 4 values. Naming the value of one hidden feature pays, and that
    feature is drawn again with chance 0.1 at each step."""

    observation_space, action_space = spaces.MultiDiscrete([4] * 3), spaces.Discrete(4)
    steps, reset_noise, step_noise = 80, 4, 5

    def draw(self, noise: tf.Tensor) -> Tensors:
        return {"seen": choices(noise[:, :3], 4), "feature": choices(noise[:, 3], 3)}

    def play(
        self, state: Tensors, action: tf.Tensor, noise: tf.Tensor
    ) -> tuple[Tensors, tf.Tensor]:
        new = self.draw(noise)
        new["feature"] = tf.where(noise[:, 4] < 0.1, new["feature"], state["feature"])
        return new, at(state["seen"], state["feature"]) == action


class Lock(Task):
    """A code of 4 presses among 3 buttons pays 1. The agent sees how many it has right so far, and
    a wrong press or the payment puts that back to 0."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(3)
    steps, reset_noise = 50, 4

    def draw(self, noise: tf.Tensor) -> Tensors:
        return {"code": choices(noise, 3), "seen": tf.zeros(noise.shape[:1], tf.int32)}

    def play(
        self, state: Tensors, action: tf.Tensor, noise: tf.Tensor
    ) -> tuple[Tensors, tf.Tensor]:
        right = tf.where(at(state["code"], state["seen"]) == action, state["seen"] + 1, 0)
        return {"seen": right % 4}, right == 4


class Hyperplane(Task):
    """Naming the side of a hidden plane on which a point in 4 dimensions lies pays 1."""

    observation_space, action_space = spaces.Box(-1, 1, (4,)), spaces.Discrete(2)
    steps, reset_noise, step_noise = 25, 8, 4

    def draw(self, noise: tf.Tensor) -> Tensors:
        return {"normal": tf.math.ndtri(noise[:, :4]), "seen": 2 * noise[:, 4:] - 1}

    def play(
        self, state: Tensors, action: tf.Tensor, noise: tf.Tensor
    ) -> tuple[Tensors, tf.Tensor]:
        side = tf.reduce_sum(state["normal"] * state["seen"], 1) > 0
        return {"seen": 2 * noise - 1}, side == (action == 1)


class Thermostat(Task):
    """A step costs the distance of a noisy temperature from 0. A hidden drift moves it, and so does
    the action, by a hidden gain of either sign."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Box(-1, 1, (1,))
    steps, reset_noise, step_noise = 40, 4, 1

    def draw(self, noise: tf.Tensor) -> Tensors:
        size, sign, drift, first = tf.split(2 * noise - 1, 4, 1)
        return {"gain": (0.5 + 0.2 * size) * tf.sign(sign), "drift": 0.2 * drift, "seen": first}

    def play(
        self, state: Tensors, action: tf.Tensor, noise: tf.Tensor
    ) -> tuple[Tensors, tf.Tensor]:
        change = state["gain"] * action + state["drift"] + 0.05 * tf.math.ndtri(noise)
        seen = 0.95 * state["seen"] + change
        return {"seen": seen}, -tf.abs(seen[:, 0])


UNSEEN = (Cues, CardSorting, Lock, Hyperplane, Thermostat)


def mean_return(folder: Path, env: tal.GraphEnv, steps: int, first_noise: np.ndarray) -> float:
    """Play a run's likeliest actions in a task for each row of `first_noise`, all at once.

    `tal.evaluate` would step an environment that is not built in through Gymnasium, one at a time.
    """
    policy, memory, reward, total = tal.load(folder), None, None, 0.0
    random, state = np.random.default_rng(1), env.reset(tf.constant(first_noise, tf.float32))
    for _ in range(steps):
        seen = env.observe(state).numpy()
        action, memory = policy.act(seen, memory, reward=reward, deterministic=True)
        action = tf.constant(action, tf.float32 if action.dtype.kind == "f" else tf.int32)
        noise = random.uniform(1e-6, 1 - 1e-6, (len(seen), env.step_noise))
        state, reward, *_ = env.step(state, action, tf.constant(noise, tf.float32))
        reward = reward.numpy()
        total += float(reward.mean())
    return total


def learned(task: type[Task], label: str, seeds: int, budget: int) -> list[str]:
    """The memory that `--meta` chose, each seed's return on the same 1,000 tasks, and its time."""
    name = f"{task.__name__}-v0"
    tal.register_graph_env(name, task, task.steps)
    settings = {"env_name": name, "meta": True, "max_timesteps": budget}
    folders = [f"{label}_seed{seed}" for seed in range(seeds)]
    runs = [measured(x, None, seed=seed, **settings) for seed, x in enumerate(folders)]
    noise = np.random.default_rng(0).uniform(1e-6, 1 - 1e-6, (1000, task.reset_noise))
    returns = [mean_return(RESULTS / folder, task(), task.steps, noise) for folder in folders]
    return [name, runs[0]["memory"], ", ".join(f"{x:.3f}" for x in returns), seconds(runs)]


if __name__ == "__main__":
    label, seeds = sys.argv[1], int(sys.argv[2])
    rows = [learned(task, f"{task.__name__}_{label}", seeds, BUDGET) for task in UNSEEN]
    print_table(["Task", "Memory", f"Return with the {label}", "CPU, s"], rows)
