"""Neural-linear Thompson sampling (Riquelme et al. 2018)."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_agents_lite.backend.keras_state import keras_defaults, seeded
from tf_agents_lite.bandits.linear import LinTS
from tf_agents_lite.bandits.regression import check_size
from tf_agents_lite.bandits.rule import MAX_ARMS, Rule
from tf_agents_lite.logs.columns import Rows
from tf_agents_lite.networks.blocks import finalize
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.networks.linear_head import dense_encoder
from tf_agents_lite.networks.preprocessor import CLIP
from tf_agents_lite.spaces import Arrays

KEPT_PULLS = 100_000  # the latest, for training the encoder again
_MAX_CELLS = 20_000_000  # of the contexts that are kept or trained on, which bounds the memory
_FIRST_TRAINING = 32  # pulls
_GROWTH = 1.2  # of the number of pulls between two trainings
_BATCH_SIZE = 128
_EPOCHS, _MIN_STEPS, _MAX_STEPS = 10, 100, 10_000
_LEARNING_RATE, _WEIGHT_DECAY = 3e-3, 0.1


class NeuralLinear(Rule):
    """`LinTS` on the context and on what a Keras encoder makes of it.

    Each update goes into that linear head at once. Whenever the pulls have grown by a fifth, the
    encoder is trained to predict their rewards, and the head is fitted afresh to its new outputs.
    """

    def __init__(
        self,
        arms: int,
        features: int,
        exploration: float = 0.5,
        encoder: Any = None,
        seed: int = 0,
        custom_objects: Mapping[str, Any] | None = None,
    ) -> None:
        """`encoder` is a model, a function from a shape to one, or the configuration of one."""
        check_size(arms, features)
        if isinstance(encoder, dict):
            encoders = CustomEncoders(None, encoder, custom_objects)
        else:
            encoders = CustomEncoders(encoder or dense_encoder, None, custom_objects)
        with seeded(seed), keras_defaults():
            self.encoder = encoders.create("context", tf.zeros([1, features]))
        self._encode = tf.function(self._encoded, [tf.TensorSpec([None, features])])
        self._width = self._encoded(tf.zeros([1, features])).shape[1]
        self.head = LinTS(arms, features + self._width, exploration)
        self.options = self.head.options | {
            "features": features,
            "encoder": encoders.configs,
            "seed": seed,
        }
        self.arrays = {
            "pulls": np.zeros((0, features + 2)),  # the context, the reward and the arm
            "weights": np.zeros(0),  # of those pulls
            "counts": np.zeros(2, int),  # of all pulls, and of those at the last training
            "mean": np.zeros(features),
            "std": np.full(features, np.inf),  # the encoder sees zeros until it is first trained
        }

    def probabilities(self, context: np.ndarray, arms: np.ndarray) -> np.ndarray:
        context = context.clip(*self.head.bounds[:, : context.shape[1]])
        return self.head.probabilities(self._features(context), arms)

    def update(
        self,
        context: Rows,
        arms: np.ndarray,
        rewards: np.ndarray,
        weights: np.ndarray | None = None,
    ) -> None:
        weights = np.ones(len(arms)) if weights is None else weights
        old, old_weights = self.arrays["pulls"], self.arrays["weights"]
        most = _MAX_CELLS // old.shape[1]
        sample = np.linspace(0, len(arms) - 1, min(len(arms), most)).round().astype(int)
        new = np.column_stack([context[sample], rewards[sample], arms[sample]])
        pulls, pull_weights = np.vstack([old, new]), np.append(old_weights, weights[sample])
        del new
        seen, trained = self.arrays["counts"] + [len(arms), 0]
        if seen >= max(_FIRST_TRAINING, min(_GROWTH * trained, trained + KEPT_PULLS / 2)):
            self._train_encoder(pulls[:, :-2], pulls[:, -1].astype(int), pulls[:, -2], pull_weights)
            self.head, trained = LinTS(len(self.head.arrays["moments"]), **self.head.options), seen
            old_arms = old[:, -1].astype(int)
            self.head.update(old[:, :-2], old_arms, old[:, -2], old_weights, self._features)
        self.head.update(context, arms, rewards, weights, self._features)
        kept = slice(-min(KEPT_PULLS, most), None)
        self.arrays |= {"pulls": pulls[kept].copy(), "weights": pull_weights[kept]}
        self.arrays["counts"] = np.array([seen, trained])

    def add_arm(self) -> None:
        self.head.add_arm()

    def state(self) -> Arrays:
        weights = {f"encoder/{n}": weight for n, weight in enumerate(self.encoder.get_weights())}
        return self.arrays | self.head.state() | weights

    def restore(self, state: Arrays) -> None:
        state = {"weights": np.ones(len(state["pulls"]))} | state
        self.arrays = {name: state[name] for name in self.arrays}
        self.head.restore(state)
        self.encoder.set_weights([state[f"encoder/{n}"] for n in range(len(self.encoder.weights))])
        finalize([self.encoder])

    def reward_model(self) -> Arrays:
        """The head's, with the encoder's weights and the `mean` and `std` of its inputs."""
        return self.state() | self.head.reward_model()

    def _features(self, context: np.ndarray) -> np.ndarray:
        return np.hstack([context, self._encode(self._standardised(context)).numpy()])

    def _standardised(self, context: np.ndarray) -> np.ndarray:
        standard = context - self.arrays["mean"]
        standard /= self.arrays["std"]  # in place, as a whole log may pass through
        return np.asarray(standard.clip(-CLIP, CLIP, out=standard), np.float32)

    def _encoded(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        """`[N, width]`, of standardised `inputs` `[N, features]`."""
        outputs = tf.cast(self.encoder(inputs, training=training), tf.float32)
        return tf.reshape(outputs, [-1, np.prod(outputs.shape[1:], dtype=int)])

    def _train_encoder(
        self, context: np.ndarray, arms: np.ndarray, rewards: np.ndarray, weights: np.ndarray
    ) -> None:
        varies = np.ptp(context, axis=0) > 0
        self.arrays |= {"mean": context.mean(0), "std": np.where(varies, context.std(0), np.inf)}
        targets = (rewards - rewards.mean()) / (rewards.std() or 1)
        steps = np.clip(_EPOCHS * len(arms) // _BATCH_SIZE, _MIN_STEPS, _MAX_STEPS)
        random = np.random.default_rng([self.options["seed"], len(arms)])
        chances = None if np.allclose(weights, 1) else weights / weights.sum()
        batches = random.choice(len(arms), (steps, _BATCH_SIZE), p=chances)
        with keras_defaults():
            self._fit(self._standardised(context), arms, targets.astype(np.float32), batches)

    @functools.cached_property
    def _fit(self) -> Callable[..., None]:
        """Regresses targets on the encoder's outputs, through a layer that is then thrown away."""
        kernel = keras.Variable(np.zeros((MAX_ARMS, self._width + 1), np.float32))
        weights = [*self.encoder.trainable_weights, kernel]
        optimizer = keras.optimizers.AdamW(_LEARNING_RATE, _WEIGHT_DECAY)
        optimizer.build(weights)
        first_values = [(x, x.numpy()) for x in (kernel, *optimizer.variables)]

        @tf.function(reduce_retracing=True)
        def fit(inputs: tf.Tensor, arms: tf.Tensor, targets: tf.Tensor, batches: tf.Tensor) -> None:
            for variable, value in first_values:  # so that a saved bandit need not hold them
                variable.assign(value)
            for rows in batches:
                with tf.GradientTape() as tape:
                    features = self._encoded(tf.gather(inputs, rows), training=True)
                    own = tf.gather(kernel, tf.gather(arms, rows))
                    predicted = own[:, 0] + tf.reduce_sum(own[:, 1:] * features, 1)
                    errors = predicted - tf.gather(targets, rows)
                    loss = tf.reduce_mean(errors**2) + sum(self.encoder.losses)
                gradients = tape.gradient(loss, weights, unconnected_gradients="zero")
                optimizer.apply(list(map(tf.convert_to_tensor, gradients)), weights)

        return fit
