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


class ScrambledRing(Task):
    """Reaching a visible goal on a ring of 9 pays 1, and a new goal is drawn. Which button moves
    by -2, -1, 1 or 2 is hidden. The observation is how far ahead the goal lies."""

    observation_space, action_space = spaces.Discrete(9), spaces.Discrete(4)
    steps, reset_noise, step_noise = 40, 5, 1

    def draw(self, noise: tf.Tensor) -> Tensors:
        moves = tf.gather([-2, -1, 1, 2], tf.argsort(noise[:, 1:]))
        return {"moves": moves, "seen": 1 + choices(noise[:, 0], 8)}

    def play(
        self, state: Tensors, action: tf.Tensor, noise: tf.Tensor
    ) -> tuple[Tensors, tf.Tensor]:
        ahead = (state["seen"] - at(state["moves"], action)) % 9
        return {"seen": tf.where(ahead == 0, 1 + choices(noise[:, 0], 8), ahead)}, ahead == 0


class DriftingArms(Task):
    """The means of 4 arms wander, and a pull pays its arm's mean with noise. Nothing is seen."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(4)
    steps, reset_noise, step_noise = 60, 4, 5

    def draw(self, noise: tf.Tensor) -> Tensors:
        return {"means": 0.5 * tf.math.ndtri(noise), "seen": tf.zeros(noise.shape[:1], tf.int32)}

    def play(
        self, state: Tensors, action: tf.Tensor, noise: tf.Tensor
    ) -> tuple[Tensors, tf.Tensor]:
        normal = tf.math.ndtri(noise)
        means = 0.98 * state["means"] + 0.1 * normal[:, 1:]
        return {"means": means}, at(state["means"], action) + 0.2 * normal[:, 0]


class HiddenLag(Task):
    """Naming the symbol, of 4, that was shown a hidden 1 to 4 steps ago pays 1."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(4)
    steps, reset_noise, step_noise = 40, 6, 1

    def draw(self, noise: tf.Tensor) -> Tensors:
        symbols = choices(noise, 4)
        return {"lag": symbols[:, 0], "seen": symbols[:, 1], "past": symbols[:, 2:]}

    def play(
        self, state: Tensors, action: tf.Tensor, noise: tf.Tensor
    ) -> tuple[Tensors, tf.Tensor]:
        past = tf.concat([state["seen"][:, None], state["past"][:, :-1]], 1)
        reward = at(state["past"], state["lag"]) == action
        return {"seen": choices(noise[:, 0], 4), "past": past}, reward


class Pricing(Task):
    """Set a price, and earn it times the sales. These fall to 0 at a hidden price, are noisy, and
    are the next observation."""

    observation_space, action_space = spaces.Box(0, np.inf, (1,)), spaces.Box(0, 2, (1,))
    steps, reset_noise, step_noise = 20, 2, 1

    def draw(self, noise: tf.Tensor) -> Tensors:
        market, limit = tf.split(noise, 2, 1)
        return {"market": 1 + 2 * market, "limit": 0.5 + 3 * limit, "seen": 0 * market}

    def play(
        self, state: Tensors, action: tf.Tensor, noise: tf.Tensor
    ) -> tuple[Tensors, tf.Tensor]:
        sales = state["market"] * tf.nn.relu(1 - action / state["limit"]) * (0.8 + 0.4 * noise)
        return {"seen": sales}, (action * sales)[:, 0]


class Habits(Task):
    """Rock, paper, scissors. After each of its own moves, the opponent has a hidden favourite,
    which it plays with chance 0.7, or else any. Its last move is seen."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(3)
    steps, reset_noise, step_noise = 50, 4, 2

    def draw(self, noise: tf.Tensor) -> Tensors:
        return {"seen": choices(noise[:, 0], 3), "favourites": choices(noise[:, 1:], 3)}

    def play(
        self, state: Tensors, action: tf.Tensor, noise: tf.Tensor
    ) -> tuple[Tensors, tf.Tensor]:
        favourite = at(state["favourites"], state["seen"])
        move = tf.where(noise[:, 0] < 0.7, favourite, choices(noise[:, 1], 3))
        return {"seen": move}, (action - move + 1) % 3 - 1


UNSEEN = (ScrambledRing, DriftingArms, HiddenLag, Pricing, Habits)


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
