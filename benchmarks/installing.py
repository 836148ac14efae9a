"""Installs the last commit with no extras, away from the checkout, and uses it as a newcomer would.

python benchmarks/installing.py wheel python3.11   # with each dependency at its lowest version
python benchmarks/installing.py git python3.13     # with each at its highest
python benchmarks/installing.py extras python3.11  # each extra alone, and a command that needs it
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent.absolute()
UV = Path(sys.executable).with_name("uv")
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
    "--env_name=CartPole-v1 --env_backend=envpool": "envpool",
    "--algo=lints --logged_data=log.csv": "logs",
    "--algo=bc --env_name=CartPole-v1 --demonstrations=minari:none-v0": "minari",
    "tune --env_name=FrozenLake-v1 --trials=1 --confirmation_seeds=0": "tune",
}
BRIEF = [
    "--max_timesteps=64",
    "--num_processes=2",
    "--num_steps=32",
    "--noxla",
    "--eval_interval=0",
]
# Runs a tutorial's Python in one namespace, and its commands through the installed program.
TUTORIAL = """
import re, shlex, subprocess, sys
sys.path.insert(0, "")
text = open(sys.argv[1], encoding="utf-8").read()
text = text.replace("196_608", "8192").replace("65_536", "1024")
for language, code in re.findall(r"```(python|bash)\\n(.*?)```", text, re.DOTALL):
    if language == "python":
        exec(code.replace("num_episodes=100", "num_episodes=2"), globals())
    for line in re.findall(r"^python main.py (.*)", code, re.MULTILINE):
        brief = "--trials=1 --confirmation_seeds=0" * ("tune " in line)
        brief += " --max_timesteps=512 --noxla" * ("env_name" in line)
        subprocess.run([sys.argv[2], *shlex.split(f"{line} {brief}")], check=True)
"""


def install(way: str, python: str, home: Path, extras: str = "") -> None:
    """Make `home`/venv anew."""
    subprocess.run(
        [UV, "venv", "--quiet", "--clear", "--python", python, home / "venv"], check=True
    )
    requirements = [f"tf_agents_lite[{extras}] @ git+{ROOT.as_uri()}"]
    if way != "git":
        requirements = [f"{next(home.glob('*.whl'))}[{extras}]"]
    if way == "wheel":
        ranges = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
        requirements += [re.sub(r">=([\d.]+).*", r"==\1", each) for each in ranges]
    options = ["--quiet", "--system-certs", "--python", home / "venv/bin/python"]
    subprocess.run([UV, "pip", "install", *options, *requirements], check=True)


def fails(command: list[Any], home: Path, status: int = 0, message: str = "") -> bool:
    variables = os.environ | {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(home / "pyc"),
    }
    result = subprocess.run(command, cwd=home, env=variables, capture_output=True, text=True)
    is_right = result.returncode == status and message in result.stderr
    label = shlex.join(map(str, command[1:]))[-100:]
    print("ok    " if is_right else "FAILED", label, "" if is_right else result.stderr[-1500:])
    return not is_right


def main_uses(way: str, python: str, home: Path) -> int:
    program = home / "venv/bin/tf-agents-lite"
    install(way, python, home)
    count = sum(fails([program, *command.split()], home) for command in USES)
    for command, extra in NEEDS.items():
        count += fails([program, *command.split()], home, 2, f"'{extra}' extra")
    install(way, python, home, "logs,tune")
    shutil.copytree(home / "clone/examples", home / "examples")
    for page in sorted(home.glob("clone/docs/tutorials/*.md")):
        count += fails([home / "venv/bin/python", "-c", TUTORIAL, page, program], home)
    return count


def each_extra(python: str, home: Path) -> int:
    program, count = home / "venv/bin/tf-agents-lite", 0
    for extra, command in {extra: command for command, extra in NEEDS.items()}.items():
        install("extras", python, home, extra)
        if extra == "minari":  # it has no data set to read
            count += fails([program, *command.split()], home, 2, "none-v0")
        elif extra == "sumo":  # the simulator would listen on every interface
            count += fails([home / "venv/bin/python", "-c", "import clone.examples.traffic"], home)
        elif extra == "video":
            count += fails([program, "--env_name=CartPole-v1", "--save_dir=run", *BRIEF], home)
            count += fails([program, *command.split()], home)
        else:
            count += fails([program, *command.split(), *(BRIEF if extra != "logs" else [])], home)
    return count


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in ("wheel", "git", "extras"):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        (way, python), home = sys.argv[1:], Path(scratch)
        subprocess.run(["git", "clone", "--quiet", ROOT, home / "clone"], check=True)
        build = ["build", "--quiet", "--system-certs", "--wheel", "--out-dir", home, home / "clone"]
        subprocess.run([UV, *build], check=True)
        (home / "log.csv").write_text("action,reward,x\n" + "a,1,2\nb,0,3\n" * 20)
        sys.exit(each_extra(python, home) if way == "extras" else main_uses(way, python, home))
