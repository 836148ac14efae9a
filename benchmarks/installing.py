"""Installs the last commit with no extras, away from the checkout, and uses it as a newcomer would.

python benchmarks/installing.py wheel python3.11   # with each dependency at its lowest version
python benchmarks/installing.py git python3.13     # with each at its highest
"""

import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent.absolute()
USES = [
    "--algo=ppo --env_name=CartPole-v1 --max_timesteps=50000 --save_dir=run",
    "--resume --save_dir=run --max_timesteps=100000",
    "eval run --num_episodes=10",
    "export run --format=litert",
    "export run --format=saved_model",
    "compare run --output=curves.svg",
    "--algo=dqn --env_name=Taxi-v4 --max_timesteps=2000 --num_workers=2",
    "--algo=a2c --env_name=ALE/Pong-v5 --max_timesteps=200",
]
NEEDS = {
    "--env_name=LunarLander-v3": "box2d",
    "--env_name=Hopper-v5": "mujoco",
    "--env_name=MiniGrid-Empty-5x5-v0": "minigrid",
    "--env_name=DoomMyWayHome-v0": "vizdoom",
    "--env_name=ALE/Pong-v5 --env_backend=gymnasium": "atari",
    "--env_name=Foraging-8x8-2p-2f-v3": "multiagent",
    "--env_name=rware-tiny-4ag-v2": "multiagent",
    "--env_name=mpe2.simple_spread_v4:parallel_env": "multiagent",
    "--env_name=clone.examples.traffic:TrafficLight-v0": "sumo",
    "eval run --record=run.mp4": "video",
    "eval run --record=run.gif": "video",
}


def install(way: str, python: str, home: Path) -> None:
    subprocess.run([python, "-m", "venv", home / "venv"], check=True)
    subprocess.run(["git", "clone", "--quiet", ROOT, home / "clone"], check=True)
    pip = [home / "venv/bin/pip", "--quiet"]
    if way == "git":
        subprocess.run([*pip, "install", f"git+{ROOT.as_uri()}"], check=True)
        return
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", home, home / "clone"], check=True)
    ranges = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    lowest = [re.sub(r">=([\d.]+).*", r"==\1", each) for each in ranges]
    subprocess.run([*pip, "install", *home.glob("*.whl"), *lowest], check=True)


def failures(home: Path) -> int:
    count = 0
    for command in [*USES, *NEEDS]:
        program = [home / "venv/bin/tf-agents-lite", *command.split()]
        result = subprocess.run(program, cwd=home, capture_output=True, text=True, check=False)
        is_right = result.returncode == 0
        if command in NEEDS:
            is_right = result.returncode == 2 and f"'{NEEDS[command]}' extra" in result.stderr
        print(
            "ok    " if is_right else "FAILED", command, "" if is_right else result.stderr[-1500:]
        )
        count += not is_right
    return count


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in ("wheel", "git"):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        install(sys.argv[1], sys.argv[2], Path(scratch))
        sys.exit(failures(Path(scratch)))
