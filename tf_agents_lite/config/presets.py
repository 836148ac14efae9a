"""The defaults and tuned presets shipped in `configs/`."""

import copy
import fnmatch
import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tf_agents_lite.config import yaml_files
from tf_agents_lite.errors import InputError, suggest

_PACKAGE = Path(__file__).parent.parent
# A wheel holds the folder inside the package; a checkout holds it beside.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"

_parse_once = functools.cache(yaml_files.parse)  # a run consults them several times


@dataclass(frozen=True)
class Preset:
    """Tuned settings, and the environments that they suit."""

    name: str
    envs: list[str] = field(default_factory=list)  # id patterns or families
    base: dict[str, Any] = field(default_factory=dict)  # another preset's settings, to build on
    settings: dict[str, Any] = field(default_factory=dict)
    automatic: bool = True
    up_to: dict[str, int] = field(default_factory=dict)  # the largest environment it is meant for
    whole_tasks: bool = False  # a rollout is one task, and gamma follows its length
    most_steps: int = 10**6  # of such a rollout

    @property
    def is_general(self) -> bool:
        """Whether it is for a kind of space or simulator, and not tuned for named environments."""
        return set(self.envs) <= {"images", "continuous", "mujoco", "memory"}

    def suits(self, names: list[str], size: dict[str, int]) -> bool:
        named = any(fnmatch.fnmatchcase(name, pattern) for name in names for pattern in self.envs)
        return named and self.fits(size)

    def fits(self, size: dict[str, int]) -> bool:
        return all(size.get(measure, 0) <= limit for measure, limit in self.up_to.items())

    def values(self, size: dict[str, int]) -> dict[str, Any]:
        values = {**self.base, **self.settings}
        if not (self.whole_tasks and (steps := min(size["steps"], self.most_steps))):
            return values
        return {"num_steps": steps, "gamma": 1 - 1 / steps, **values}


def defaults(algo: str) -> dict[str, Any]:
    """Return those of a built-in algorithm. The user's own, whose `algo` is "", has none."""
    return _read(CONFIGS / f"{algo}.yaml") if algo else {}


def presets(algo: str) -> list[Preset]:
    entries = _read(CONFIGS / "presets" / f"{algo}.yaml") if algo in _shipped() else []
    return [Preset(**entry) for entry in entries]


def choose(algo: str, name: str, env_names: list[str], size: dict[str, int]) -> Preset:
    """Return the preset of `algo` called `name`, or for 'auto' the first that suits.

    Args:
        env_names: the environment's id, family and kinds, to match against each preset's `envs`.
        size: a trial's "steps", how many choices ("arms") there are, and the "numbers" in one
            observation.
    """
    known = presets(algo)
    if name == "auto":
        return next((p for p in known if p.automatic and p.suits(env_names, size)), Preset("none"))
    if name == "none":
        return Preset("none")
    named = [preset for preset in known if preset.name == name]
    if not named:
        names = ["auto", "none", *sorted({preset.name for preset in known})]
        hint = f"{suggest(name, names)} It has: {', '.join(names)}."
        raise InputError(f"{algo or 'Your algorithm'} has no preset {name!r}.{hint}")
    # An automatic preset may be borrowed for any environment; 'paper' means one thing per family.
    usable = [preset for preset in named if preset.suits(env_names, size)]
    usable += [preset for preset in named if preset.automatic and preset.fits(size)]
    if not usable:
        meant_for = ", ".join(pattern for preset in named for pattern in preset.envs)
        fix = "Leave it out"
        for other in _shipped():
            if any(p.name == name and p.suits(env_names, size) for p in presets(other)):
                fix += f", or use --algo={other}"
        raise InputError(f"The preset {name!r} of {algo} is only for: {meant_for}. {fix}.")
    return usable[0]


def _shipped() -> list[str]:
    """The algorithms that have defaults and presets."""
    return sorted(path.stem for path in CONFIGS.glob("presets/*.yaml"))


def _read(path: Path) -> Any:
    return copy.deepcopy(_parse_once(path.read_text(encoding="utf-8"), f"{path}, "))
