"""Self-play: one network plays every seat, against itself and against a pool of its past selves."""

import math

import keras
import tensorflow as tf

from tf_agents_lite.algorithms.on_policy.actor_critics import MultiAgentAlgorithm
from tf_agents_lite.algorithms.on_policy.agent import Agent
from tf_agents_lite.algorithms.on_policy.multi_agent import IS_LEARNER, MultiAgentLearner
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.data import Nest, PolicyInput, PolicyStep, Tensors, Trajectory, Variables
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.networks.blocks import Block, named_weights
from tf_agents_lite.ops.random import Stream
from tf_agents_lite.policies.collect_policy import ActorPolicy
from tf_agents_lite.policies.match import Match
from tf_agents_lite.policies.multi_agent import MultiAgentActor

_SEAT = "seat"  # in the state: the learner's, or `_ALL`
_ALL = -1
_ELO_STEP = 100  # the most that the rating moves at once


class PastSelf(ActorPolicy):
    """The actor, sampling its actions with weights of another time."""

    def __init__(self, actor: MultiAgentActor) -> None:
        super().__init__(actor)
        self.live = [weight for weight in actor.weights.values() if weight.dtype == "float32"]
        self.weights = [keras.Variable(x.numpy(), trainable=False) for x in self.live]

    def step(self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor) -> PolicyStep:
        values = map(tf.convert_to_tensor, self.weights)
        with keras.StatelessScope(list(zip(self.live, values, strict=True))):
            return super().step(state, policy_input, noise)


class SelfPlayPolicy(Match):
    """In `pool_share` of the games, the learner draws one seat and a past self has the others.
    In the rest, it has them all."""

    def __init__(self, ours: ActorPolicy, theirs: PastSelf, pool_share: float) -> None:
        super().__init__(ours.actor.spec, ours, theirs)
        self._pool_share = pool_share
        self.noise_size += 2

    def initial_state(self, size: int) -> Tensors:
        return super().initial_state(size) | {_SEAT: tf.zeros([size], tf.int32)}

    def act(
        self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor
    ) -> tuple[Tensors, Tensors, Nest]:
        agents = len(self._spec.agents)
        drawn = tf.minimum(tf.cast(noise[:, -1] * agents, tf.int32), agents - 1)
        drawn = tf.where(noise[:, -2] < self._pool_share, drawn, _ALL)
        seat = tf.where(policy_input.episode_start, drawn, state[_SEAT])[:, None]
        is_ours = tf.equal(seat, tf.range(agents)) | tf.equal(seat, _ALL)
        state = {name: part for name, part in state.items() if name != _SEAT}
        state, action, infos = self.act_in_seats(state, policy_input, noise[:, :-2], is_ours)
        infos = [info | {IS_LEARNER: is_ours[:, number]} for number, info in enumerate(infos)]
        return state | {_SEAT: seat[:, 0]}, action, infos


class Pool(Block):
    """A uniform sample of the learner's past selves, with Elo ratings, and the present opponent.

    The first, which is never replaced, is the learner before training. Its rating is 0.
    """

    def __init__(self, opponent: PastSelf, size: int, seed: int) -> None:
        super().__init__()
        self._opponent, self._size, self._random = opponent, size, Stream(seed, "pool")

        def variable(*shape: int) -> keras.Variable:
            return keras.Variable("zeros", shape, trainable=False)

        self.members = [variable(size, *weight.shape) for weight in opponent.live]
        self.ratings, self.offered = variable(size), variable()
        self.rating, self.opponent_rating = variable(), variable()
        self.games, self.points = variable(), variable()  # against the present opponent
        self.last_score = variable()

    def begin(self) -> None:
        """Make the learner, as it is, the only member and the opponent."""
        self._store(tf.constant(0))
        self._load(tf.constant(0))
        self.offered.assign(1)

    def next_round(self, update: tf.Tensor) -> None:
        """Rate the learner by the games so far, offer it to the pool, and draw a new opponent."""
        lead = self.rating - self.opponent_rating
        self.last_score.assign(self.points / self.games)
        self.rating.assign_add(_ELO_STEP * (self.last_score - expected_score(lead)))
        self.games.assign(0)
        self.points.assign(0)
        noise, offered = self._random.uniform(update, [2]), self.offered + 0
        # Reservoir sampling. A slot past the last stores nothing.
        slot = tf.where(offered < self._size, offered, 1 + noise[0] * offered)
        self._store(tf.cast(slot, tf.int32))
        self.offered.assign_add(1)
        self._load(tf.cast(noise[1] * tf.minimum(offered + 1, self._size), tf.int32))

    def _store(self, slot: tf.Tensor) -> None:
        is_slot = tf.equal(tf.range(self._size), slot)
        values = (*self._opponent.live, self.rating)
        for rows, value in zip((*self.members, self.ratings), values, strict=True):
            chosen = tf.reshape(is_slot, [-1] + [1] * len(value.shape))
            rows.assign(tf.where(chosen, tf.convert_to_tensor(value), rows))

    def _load(self, slot: tf.Tensor) -> None:
        targets = (*self._opponent.weights, self.opponent_rating)
        for rows, target in zip((*self.members, self.ratings), targets, strict=True):
            target.assign(tf.gather(rows, slot))


class SelfPlayLearner(MultiAgentLearner):
    settings: MultiAgentAlgorithm

    def __init__(
        self,
        actor: MultiAgentActor,
        settings: MultiAgentAlgorithm,
        strategy: Strategy,
        env_def: EnvDefinition,
        agent_class: type[Agent],
    ) -> None:
        super().__init__(actor, settings, strategy, env_def, agent_class)
        self._opponent = PastSelf(actor)
        self._pool = Pool(self._opponent, settings.pool_size, settings.seed)
        self._pool.begin()
        self.collect_policy = SelfPlayPolicy(self.own_policy, self._opponent, settings.pool_share)

    def variables(self) -> Variables:
        own = {"pool": self._pool, "opponent": self._opponent.weights}
        return super().variables() | named_weights(own, "self_play")

    def weights_loaded(self) -> None:
        super().weights_loaded()
        self._pool.begin()

    def learn(self, trajectory: Trajectory, update: tf.Tensor, total: tf.Tensor) -> Tensors:
        metrics, pool = super().learn(trajectory, update, total), self._pool
        is_ours = tf.stack([info[IS_LEARNER] for info in trajectory.policy_info], -1)
        returns = tf.stack([trajectory.totals[key] for key in self.actor.spec.return_keys], -1)
        is_rated = tf.cast(trajectory.done & ~tf.reduce_all(is_ours, -1), tf.float32)
        pool.games.assign_add(tf.reduce_sum(is_rated))
        pool.points.assign_add(tf.reduce_sum(is_rated * game_points(returns, is_ours)))
        # Games in progress change opponents, so a round should be a few games long.
        is_over = pool.games >= 2 * self.settings.pool_share * self.settings.num_processes
        tf.cond(is_over, lambda: pool.next_round(update), lambda: None)
        return metrics | {
            "self_play/rating": pool.rating + 0,
            "self_play/opponent_rating": pool.opponent_rating + 0,
            "self_play/score": pool.last_score + 0,
        }


def game_points(returns: tf.Tensor, is_ours: tf.Tensor) -> tf.Tensor:
    """1 for a higher return than another seat's and 1/2 for an equal one, averaged over those.

    Both arguments are `[..., agents]`, with one seat ours. The result is `[...]`.
    """
    own = tf.reduce_sum(returns * tf.cast(is_ours, returns.dtype), -1, keepdims=True)
    leads = tf.cast(tf.reduce_sum(tf.sign(own - returns), -1), tf.float32)
    return 0.5 + 0.5 * leads / (returns.shape[-1] - 1)


def expected_score(lead: tf.Tensor) -> tf.Tensor:
    """Elo's `1 / (1 + 10^(-lead / 400))`."""
    return tf.sigmoid(lead * math.log(10) / 400)
