"""DQN's presets, its variants, robust training, and the cost of its replay."""

from common import print_table, run_parts
from learning import BARS, HEADER, row


def control() -> None:
    tasks = ("CartPole-v1", "Acrobot-v1", "MountainCar-v0")
    print_table(HEADER, [row("dqn", env, BARS[env], 5) for env in tasks])


def lunar() -> None:
    print_table(HEADER, [row("dqn", "LunarLander-v3", 200, 3)])


def pong() -> None:
    print_table(HEADER, [row("dqn", "PongNoFrameskip-v4", 0, 1, episodes=20, max_seconds=2700)])


if __name__ == "__main__":
    run_parts(control, lunar, pong)
