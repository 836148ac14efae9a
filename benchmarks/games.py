"""Self-play on board games and Diplomacy, and football. Each run has one core.

`no_press` needs the engine: pip install diplomacy
"""

import functools
import itertools
import sys
from pathlib import Path

import numpy as np
from common import RESULTS, ROOT, Result, once, print_table, run_parts, train

import tf_agents_lite as tal

sys.path.append(str(ROOT))

ONE_CORE = {"threads": 1, "num_workers": 1, "quiet": True}


def played(name: str, seeds: int, episodes: int, **settings: object) -> list[Result]:
    """Each seed's whole command is timed."""

    def measure(seed: int, folder: Path) -> Result:
        run = train(folder, seed=seed, **ONE_CORE, **settings)
        return run | {"eval": tal.evaluate(folder, num_episodes=episodes)}

    runs = (once(f"{name}/seed{seed}", functools.partial(measure, seed)) for seed in range(seeds))
    return list(filter(None, runs))


def board_game(name: str, seeds: int, id: str) -> None:
    rows = []
    for run in played(name, seeds, 2000, env_name=id, self_play=True):
        seats = run["eval"]["seats"].values()
        outcomes = [f"{x['wins']}, {x['draws']}, {x['losses']}" for x in seats]
        rows.append([id, run["seed"], f"{run['wall_seconds']:.0f}", *outcomes])
    print_table(["Game", "Seed", "Seconds", "First: won, drawn, lost", "Second"], rows)


def tictactoe() -> None:
    board_game("tictactoe", 5, "classic/tictactoe-v3")
    policies = [tal.load(RESULTS / f"tictactoe/seed{seed}") for seed in range(5)]
    rows = [[k, *(can_lose(x, (0,) * 9, seat) for seat in (0, 1))] for k, x in enumerate(policies)]
    print_table(["Seed", "Can be beaten as the first", "As the second"], rows)


def can_lose(policy: tal.Policy, board: tuple[int, ...], seat: int) -> bool:
    """Whether any line of play beats the policy. Squares hold 0, or 1 + the seat that took them."""
    squares, mover = np.reshape(board, (3, 3)), np.count_nonzero(board) % 2
    lines = [*squares, *squares.T, squares.diagonal(), np.fliplr(squares).diagonal()]
    if any((line == 2 - mover).all() for line in lines):  # the last move won
        return bool(mover == seat)
    moves = np.flatnonzero(squares == 0)
    if mover == seat and len(moves):
        marks = np.stack([squares == 1 + seat, squares == 2 - seat], -1)
        seen = {"observation": marks, "action_mask": squares.ravel() == 0}
        moves = list(policy.act({policy.agents[seat]: seen})[0].values())
    return any(can_lose(policy, (*board[:k], 1 + mover, *board[k + 1 :]), seat) for k in moves)


def connect_four() -> None:
    board_game("connect_four", 5, "classic/connect_four-v3")
    rows = []
    for seed, depth in itertools.product(range(5), (2, 4)):
        against = {"opponent": f"minimax:depth_{depth}", "num_episodes": 200}
        run = RESULTS / f"connect_four/seed{seed}"
        if x := once(f"minimax/{seed}_{depth}", lambda _, r=run, a=against: tal.evaluate(r, **a)):
            rows.append([seed, depth, x["wins"], x["draws"], x["losses"]])
    print_table(["Seed", "Minimax's depth", "Won", "Drawn", "Lost"], rows)


def football_row(scenario: str, algo: str, seeds: int) -> None:
    """A game ends at its first goal, so the mean return is the share scored, less own goals."""
    runs = played(f"{scenario}_{algo}", seeds, 100, env_name=f"gfootball/{scenario}-v1", algo=algo)
    rows = [
        [scenario, x["timesteps"], f"{x['wall_seconds']:.0f}", x["eval"]["mean_return"]]
        for x in runs
    ]
    print_table(["Scenario", "Steps", "Seconds", "Mean return"], rows)


def football() -> None:
    football_row("academy_3_vs_1_with_keeper", "sac", 3)


def football_ppo() -> None:
    football_row("academy_3_vs_1_with_keeper", "ppo", 1)


def no_press() -> None:
    """One power among six rivals. The clones sample their orders, so that the games differ."""
    from examples.no_press import nearest_centre

    one, seven = "examples.no_press:OnePower-v0", "examples.no_press:NoPress"

    def measure(seed: int, folder: Path) -> Result:
        shown, size = folder / "shown.npz", {"max_nodes": 75, "max_edges": 206}
        shown.unlink(missing_ok=True)
        tal.record(nearest_centre, env_name=one, num_episodes=300, seed=seed, output=shown, **size)
        clone, examples, own = folder / "clone", ROOT / "examples", ONE_CORE | {"seed": seed}
        train(clone, config=examples / "no_press_clone.yaml", demonstrations=shown, **own)
        run = train(folder / "self", config=examples / "no_press.yaml", init_from=clone, **own)
        play = functools.partial(tal.evaluate, folder / "self", env_name=seven)
        return run | {
            "clones": play(opponent=clone, num_episodes=98),
            "scripts": play(opponent=nearest_centre, num_episodes=49, stochastic=True),
        }

    def held(result: Result, name: str) -> str:
        return f"{result[f'mean_{name}']:.2f} ± {result[f'{name}_ci95']:.2f}"

    rows = []
    for seed in range(1, 6):  # seed 0's clone helped to choose the settings
        if found := once(f"no_press/seed{seed}", functools.partial(measure, seed)):
            sides = itertools.product(("clones", "scripts"), ("return", "opponent_return"))
            rows.append([seed, *(held(found[k], x) for k, x in sides), found["cpu_seconds"]])
    print_table(["Seed", "Among clones", "Each clone", "Among scripts", "Each script", "s"], rows)


if __name__ == "__main__":
    run_parts(tictactoe, connect_four, football, football_ppo, no_press)
