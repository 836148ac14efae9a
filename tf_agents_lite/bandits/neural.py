"""Neural-linear Thompson sampling (Riquelme et al. 2018)."""

import dataclasses
import functools
from collections.abc import Callable, Mapping

import keras
import numpy as np
import tensorflow as tf

from tf_agents_lite.backend.keras_state import keras_defaults, seeded
from tf_agents_lite.bandits.linear import LinTS
from tf_agents_lite.bandits.rule import MAX_ARMS, Evidence
from tf_agents_lite.networks.blocks import finalize
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.networks.linear_head import dense_encoder
from tf_agents_lite.networks.own_models import scales_itself
from tf_agents_lite.networks.preprocessor import CLIP
from tf_agents_lite.spaces import Arrays

KEPT_PULLS = 100_000  # the latest, for training the encoder again
_MAX_CELLS = 20_000_000  # of the contexts that are kept or trained on, which bounds the memory
_FIRST_TRAINING = 32  # pulls
_GROWTH = 1.2  # of the number of pulls between two trainings
_BATCH_SIZE = 128
_EPOCHS, _MIN_STEPS, _MAX_STEPS = 10, 100, 10_000
_LEARNING_RATE, _WEIGHT_DECAY = 3e-3, 0.1


@dataclasses.dataclass(eq=False)
class NeuralLinear(LinTS):
    """`LinTS` on the context and on what a Keras encoder makes of it.

    Each update goes into that linear head at once. Whenever the pulls have grown by a fifth, the
    encoder is trained to predict their rewards, and the head is fitted afresh to its new outputs.
    """

    encoder: object = None  # a model or a function from a shape to one; kept as its configuration
    seed: int = 0
    custom_objects: dataclasses.InitVar[Mapping[str, object] | None] = None

    def __post_init__(self, custom_objects: Mapping[str, object] | None) -> None:
        super().__post_init__()
        if isinstance(self.encoder, dict):
            encoders = CustomEncoders(None, self.encoder, custom_objects)
        else:
            encoders = CustomEncoders(self.encoder or dense_encoder, None, custom_objects)
        features = self.features
        with seeded(self.seed), keras_defaults():
            self.model = encoders.create("context", tf.zeros([1, features]))
        self.encoder = encoders.configs
        self._encode = tf.function(self._encoded, [tf.TensorSpec([None, features])])
        self._width = self._encoded(tf.zeros([1, features])).shape[1]
        self._start_regression(features + self._width)
        self._kept: Arrays = {
            "pulls": np.zeros((0, features + 2)),  # the context, the reward and the arm
            "weights": np.zeros((0, 2)),  # of those pulls, and `Evidence.averaged`
            "counts": np.zeros(2, int),  # of all pulls, and of those at the last training
            # Of the encoder's inputs. There is none if it scales them itself, and gets them raw.
            "limit": np.array(np.inf if scales_itself(self.model, ()) else CLIP),
            "mean": np.zeros(features),
            "std": np.full(features, np.inf),  # the encoder sees zeros until it is first trained
        }

    def probabilities(
        self, context: np.ndarray, allowed: np.ndarray, count: int | None
    ) -> np.ndarray:
        context = context.clip(*self.bounds[:, : self.features])
        return super().probabilities(self._features(context), allowed, count)

    def learn(self, evidence: Evidence) -> None:
        old, old_weights, rows = self._kept["pulls"], self._kept["weights"], len(evidence.arms)
        most = _MAX_CELLS // old.shape[1]
        new = evidence.take(np.linspace(0, rows - 1, min(rows, most)).round().astype(int))
        pulls = np.vstack([old, np.column_stack([new.context[:], new.rewards, new.arms])])
        weights = np.vstack([old_weights, np.column_stack([new.weights, new.averaged])])
        seen, trained = self._kept["counts"] + [rows, 0]
        if seen >= max(_FIRST_TRAINING, min(_GROWTH * trained, trained + KEPT_PULLS / 2)):
            context, rewards, arms = pulls[:, :-2], pulls[:, -2], pulls[:, -1].astype(int)
            self._train_encoder(context, arms, rewards, weights[:, 0])
            self._start_regression(self.features + self._width)
            earlier = (field[: len(old)] for field in (context, arms, rewards, *weights.T))
            super().learn(Evidence(*earlier))
            trained = seen
        super().learn(evidence)
        kept = slice(-min(KEPT_PULLS, most), None)
        self._kept |= {"pulls": pulls[kept].copy(), "weights": weights[kept].copy()}
        self._kept["counts"] = np.array([seen, trained])

    def pulls(self) -> np.ndarray:
        """Without limit once the head may have lost some, being fitted to those that were kept."""
        has_all = self._kept["counts"][0] == len(self._kept["pulls"])
        return super().pulls() if has_all else np.full(self.arms, np.inf)

    def state(self) -> Arrays:
        weights = {f"encoder/{n}": weight for n, weight in enumerate(self.model.get_weights())}
        return self._kept | super().state() | weights

    def restore(self, state: Arrays) -> None:
        self._kept = {name: state[name] for name in self._kept}
        super().restore(state)
        self.model.set_weights([state[f"encoder/{n}"] for n in range(len(self.model.weights))])
        finalize([self.model])

    def reward_model(self) -> Arrays:
        """The head's, with the encoder's weights and the `mean` and `std` of its inputs."""
        return self.state() | super().reward_model()

    def _features(self, context: np.ndarray) -> np.ndarray:
        return np.hstack([context, self._encode(self._standardised(context)).numpy()])

    def _standardised(self, context: np.ndarray) -> np.ndarray:
        standard = context - self._kept["mean"]
        standard /= self._kept["std"]  # in place, as a whole log may pass through
        limit = self._kept["limit"]
        return np.asarray(standard.clip(-limit, limit, out=standard), np.float32)

    def _encoded(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        """`[N, width]`, of standardised `inputs` `[N, features]`."""
        outputs = tf.cast(self.model(inputs, training=training), tf.float32)
        return tf.reshape(outputs, [-1, np.prod(outputs.shape[1:], dtype=int)])

    def _train_encoder(
        self, context: np.ndarray, arms: np.ndarray, rewards: np.ndarray, weights: np.ndarray
    ) -> None:
        if np.isinf(self._kept["limit"]):
            self._kept["std"] = np.ones(context.shape[1])
        else:
            std = np.where(np.ptp(context, axis=0) > 0, context.std(0), np.inf)
            self._kept |= {"mean": context.mean(0), "std": std}
        targets = (rewards - rewards.mean()) / (rewards.std() or 1)
        steps = np.clip(_EPOCHS * len(arms) // _BATCH_SIZE, _MIN_STEPS, _MAX_STEPS)
        random = np.random.default_rng([self.seed, len(arms)])
        weights = weights.clip(0)  # a pull that `credit` took back is not unlearned here
        chances = None if np.allclose(weights, 1) else weights / weights.sum()
        batches = random.choice(len(arms), (steps, _BATCH_SIZE), p=chances)
        with keras_defaults():
            self._fit(self._standardised(context), arms, targets.astype(np.float32), batches)

    @functools.cached_property
    def _fit(self) -> Callable[..., None]:
        """Regresses targets on the encoder's outputs, through a layer that is then thrown away."""
        kernel = keras.Variable(np.zeros((MAX_ARMS, self._width + 1), np.float32))
        weights = [*self.model.trainable_weights, kernel]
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
                    loss = tf.reduce_mean(errors**2) + sum(self.model.losses)
                gradients = tape.gradient(loss, weights, unconnected_gradients="zero")
                optimizer.apply(list(map(tf.convert_to_tensor, gradients)), weights)

        return fit
