"""In-graph twins of Gymnasium's classic control environments, in float32."""

import math

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from tf_agents_lite.envs.compiled.env import GraphEnv, Transition


def _symmetric_box(*highs: float) -> spaces.Box:
    return spaces.Box(-np.array(highs, np.float32), np.array(highs, np.float32))


def _wrap(angle: tf.Tensor) -> tf.Tensor:
    return (angle + math.pi) % (2 * math.pi) - math.pi


class CartPole(GraphEnv):
    """State `[N, 4]`: position, its velocity, the pole's angle, its velocity."""

    reset_noise = 4
    max_position, max_angle = 2.4, math.radians(12)

    def __init__(self) -> None:
        self.observation_space = _symmetric_box(4.8, np.inf, 2 * self.max_angle, np.inf)
        self.action_space = spaces.Discrete(2)

    def reset(self, noise: tf.Tensor) -> tf.Tensor:
        return 0.1 * noise - 0.05

    def step(self, state: tf.Tensor, action: tf.Tensor, noise: tf.Tensor) -> Transition:
        gravity, mass, pole_mass, half_length, seconds = 9.8, 1.1, 0.1, 0.5, 0.02
        _, speed, angle, spin = tf.unstack(state, axis=1)
        sin, cos = tf.sin(angle), tf.cos(angle)
        force = 20 * tf.cast(action, tf.float32) - 10
        push = (force + pole_mass * half_length * spin * spin * sin) / mass
        inertia = half_length * (4 / 3 - pole_mass * cos * cos / mass)
        swing = (gravity * sin - cos * push) / inertia
        acceleration = push - pole_mass * half_length * swing * cos / mass
        state += seconds * tf.stack([speed, acceleration, spin, swing], 1)
        fell = (tf.abs(state[:, 0]) > self.max_position) | (tf.abs(state[:, 2]) > self.max_angle)
        return Transition(state, tf.ones_like(angle), fell)


class CartPoleNoVelocity(CartPole):
    """Shows only the position and the angle, so that balancing takes memory."""

    def __init__(self) -> None:
        super().__init__()
        self.observation_space = _symmetric_box(4.8, 2 * self.max_angle)

    def observe(self, state: tf.Tensor) -> tf.Tensor:
        return state[:, ::2]


class Acrobot(GraphEnv):
    """State `[N, 4]`: the two joints' angles, then their velocities."""

    reset_noise = 4

    def __init__(self) -> None:
        self.observation_space = _symmetric_box(1, 1, 1, 1, 4 * math.pi, 9 * math.pi)
        self.action_space = spaces.Discrete(3)

    def reset(self, noise: tf.Tensor) -> tf.Tensor:
        return 0.2 * noise - 0.1

    def step(self, state: tf.Tensor, action: tf.Tensor, noise: tf.Tensor) -> Transition:
        torque, seconds = tf.cast(action, tf.float32) - 1, 0.2
        k1 = self._rates(state, torque)  # one Runge-Kutta step
        k2 = self._rates(state + seconds / 2 * k1, torque)
        k3 = self._rates(state + seconds / 2 * k2, torque)
        k4 = self._rates(state + seconds * k3, torque)
        state += seconds / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        fastest = tf.constant([4 * math.pi, 9 * math.pi])
        spins = tf.clip_by_value(state[:, 2:], -fastest, fastest)
        state = tf.concat([_wrap(state[:, :2]), spins], 1)
        is_up = -tf.cos(state[:, 0]) - tf.cos(state[:, 0] + state[:, 1]) > 1
        return Transition(state, tf.cast(is_up, tf.float32) - 1, is_up)

    def observe(self, state: tf.Tensor) -> tf.Tensor:
        upper, lower, *spins = tf.unstack(state, axis=1)
        return tf.stack([tf.cos(upper), tf.sin(upper), tf.cos(lower), tf.sin(lower), *spins], 1)

    @staticmethod
    def _rates(state: tf.Tensor, torque: tf.Tensor) -> tf.Tensor:
        """Sutton and Barto's equations, for links of mass, length and inertia 1."""
        upper, lower, upper_spin, lower_spin = tf.unstack(state, axis=1)
        sin, cos = tf.sin(lower), tf.cos(lower)
        inertia, coupling = 3.5 + cos, 1.25 + cos / 2
        lower_pull = 4.9 * tf.sin(upper + lower)
        coriolis = sin * lower_spin * (lower_spin / 2 + upper_spin)
        upper_pull = 14.7 * tf.sin(upper) + lower_pull - coriolis
        net_torque = torque + coupling / inertia * upper_pull - sin * upper_spin**2 / 2 - lower_pull
        lower_rate = net_torque / (1.25 - coupling**2 / inertia)
        upper_rate = -(coupling * lower_rate + upper_pull) / inertia
        return tf.stack([upper_spin, lower_spin, upper_rate, lower_rate], 1)


class MountainCar(GraphEnv):
    """State `[N, 2]`: position and velocity."""

    reset_noise = 1
    goal = 0.5

    def __init__(self, goal_velocity: float = 0.0) -> None:
        self.goal_velocity = goal_velocity
        low, high = np.array([[-1.2, -0.07], [0.6, 0.07]], np.float32)
        self.observation_space = spaces.Box(low, high)
        self.action_space = spaces.Discrete(3)

    def reset(self, noise: tf.Tensor) -> tf.Tensor:
        return tf.concat([0.2 * noise - 0.6, tf.zeros_like(noise)], 1)

    def step(self, state: tf.Tensor, action: tf.Tensor, noise: tf.Tensor) -> Transition:
        state, arrived = self._drive(state, 0.001 * (tf.cast(action, tf.float32) - 1))
        return Transition(state, -tf.ones_like(state[:, 0]), arrived)

    def _drive(self, state: tf.Tensor, push: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        position, speed = tf.unstack(state, axis=1)
        speed = tf.clip_by_value(speed + push - 0.0025 * tf.cos(3 * position), -0.07, 0.07)
        position = tf.clip_by_value(position + speed, -1.2, 0.6)
        speed = tf.where((position <= -1.2) & (speed < 0), 0.0, speed)
        arrived = (position >= self.goal) & (speed >= self.goal_velocity)
        return tf.stack([position, speed], 1), arrived


class MountainCarContinuous(MountainCar):
    goal = 0.45

    def __init__(self, goal_velocity: float = 0.0) -> None:
        super().__init__(goal_velocity)
        self.action_space = _symmetric_box(1)

    def step(self, state: tf.Tensor, action: tf.Tensor, noise: tf.Tensor) -> Transition:
        state, arrived = self._drive(state, 0.0015 * tf.clip_by_value(action[:, 0], -1.0, 1.0))
        reward = 100 * tf.cast(arrived, tf.float32) - 0.1 * action[:, 0] ** 2
        return Transition(state, reward, arrived)


class Pendulum(GraphEnv):
    """State `[N, 2]`: the angle from upright, and its velocity."""

    reset_noise = 2

    def __init__(self, g: float = 10.0) -> None:
        self.gravity = g
        self.observation_space = _symmetric_box(1, 1, 8)
        self.action_space = _symmetric_box(2)

    def reset(self, noise: tf.Tensor) -> tf.Tensor:
        return (2 * noise - 1) * [math.pi, 1.0]

    def step(self, state: tf.Tensor, action: tf.Tensor, noise: tf.Tensor) -> Transition:
        angle, spin = tf.unstack(state, axis=1)
        torque, seconds = tf.clip_by_value(action[:, 0], -2.0, 2.0), 0.05
        cost = _wrap(angle) ** 2 + 0.1 * spin**2 + 0.001 * torque**2
        spin += seconds * (1.5 * self.gravity * tf.sin(angle) + 3 * torque)
        spin = tf.clip_by_value(spin, -8.0, 8.0)
        state = tf.stack([angle + seconds * spin, spin], 1)
        return Transition(state, -cost, tf.zeros_like(cost, tf.bool))

    def observe(self, state: tf.Tensor) -> tf.Tensor:
        return tf.stack([tf.cos(state[:, 0]), tf.sin(state[:, 0]), state[:, 1]], 1)
