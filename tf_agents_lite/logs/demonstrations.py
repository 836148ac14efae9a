"""The file of demonstrations: an NPZ with one row a step, episode after episode.

It may also hold the observations that episodes ended in, with one row an episode, and each step's
cost. The archive's comment may describe the spaces.
A local Minari data set is read into the same arrays.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from gymnasium import spaces

from tf_agents_lite.backend import runtime
from tf_agents_lite.data import COST, FINAL
from tf_agents_lite.errors import InputError, missing_extra, notice, suggest
from tf_agents_lite.spaces import MASK, Arrays, EnvSpec, Leaf, spec_from_json, spec_to_json
from tf_agents_lite.spaces.env_spec import Observed

ENDINGS = ("terminated", "truncated")
_MINARI = "minari:"
_LONGEST_COMMENT = 2**16 - 1  # bytes, in a zip file


def are_demonstrations(source: object) -> bool:
    return isinstance(source, str) and (source.startswith(_MINARI) or source.endswith(".npz"))


def read_demonstrations(path: str, spec: EnvSpec) -> Arrays:
    """Return the arrays of a file or of `minari:ID`, refusing any that do not fit `spec`."""
    is_minari = path.startswith(_MINARI)
    arrays = _read_minari(path.removeprefix(_MINARI), spec) if is_minari else _read_file(path)
    try:
        return checked(arrays, spec)
    except ValueError as error:
        raise InputError(f"{path} does not fit the environment: {error}") from None


def write_demonstrations(file: IO[bytes], arrays: Any, spec: EnvSpec) -> None:
    """The spaces go in the archive's comment, so that `np.load` gives nothing but the steps."""
    np.savez_compressed(packed := io.BytesIO(), **arrays)
    described = json.dumps(spec_to_json(spec)).encode()
    with zipfile.ZipFile(packed, "a") as archive:
        archive.comment = described if len(described) <= _LONGEST_COMMENT else b""
    file.write(packed.getbuffer())


def spec_of(path: str) -> EnvSpec:
    """The spaces that demonstrations were recorded in, or else those that their arrays suggest."""
    if path.startswith(_MINARI):
        dataset = _open_minari(path.removeprefix(_MINARI))
        has_mask = any(MASK in (episode.infos or {}) for episode in dataset.iterate_episodes([0]))
        return EnvSpec(dataset.observation_space, dataset.action_space, has_mask)
    arrays = _read_file(path)
    with zipfile.ZipFile(Path(path).expanduser()) as archive:
        if archive.comment.startswith(b'{"observation_space"'):
            return spec_from_json(json.loads(archive.comment))
    sides = []
    for side in ("observation", "action"):
        own = {k: x for k, x in arrays.items() if k.startswith(side) and k != MASK}
        if not own or any(
            x.dtype.kind not in "biuf" or not (x.ndim and x.size) for x in own.values()
        ):
            raise InputError(f"{path} needs a field {side}, of numbers with one row a step.")
        parts = {k.removeprefix(f"{side}_"): _space_of(x, side == "action") for k, x in own.items()}
        sides.append(parts.get(side, spaces.Dict(parts)))
    if MASK in arrays and isinstance(sides[1], spaces.Discrete):
        sides[1] = spaces.Discrete(arrays[MASK].shape[-1], start=min(sides[1].start, 0))
    return EnvSpec(sides[0], sides[1], MASK in arrays)


def _space_of(values: np.ndarray, is_action: bool) -> spaces.Space:
    """Integers are choices, but for the bytes of images. Actions stay within those recorded."""
    low, high, shape = values.min(0), values.max(0), values.shape[1:]
    if values.dtype == np.uint8 and len(shape) > 1:
        return spaces.Box(0, 255, shape, np.uint8)
    if values.dtype.kind != "f":
        start = np.minimum(low.astype(int), 0)
        if shape:
            return spaces.MultiDiscrete(high - start + 1, start=start)
        return spaces.Discrete(int(high - start + 1), start=int(start))
    if is_action and np.isfinite(values).all():
        return spaces.Box(np.asarray(low, np.float32), np.asarray(high, np.float32), shape)
    return spaces.Box(-np.inf, np.inf, shape)


def _read_file(path: str) -> Arrays:
    try:
        with zipfile.ZipFile(Path(path).expanduser()) as archive:
            if sum(member.file_size for member in archive.infolist()) > runtime.usable_memory() / 4:
                raise ValueError("it unpacks to more than a quarter of the memory")
        with np.load(Path(path).expanduser(), allow_pickle=False) as contents:
            return {name: np.asarray(contents[name]) for name in contents}
    except Exception as error:
        cause = getattr(error, "strerror", None) or error
        message = f"demonstrations: cannot read {path} as an NPZ of arrays ({cause})."
        raise InputError(message) from error


def _open_minari(dataset_id: str) -> Any:
    """Nothing is fetched."""
    try:
        import minari
    except ImportError as error:
        raise missing_extra(f"demonstrations={_MINARI}ID", "minari") from error
    try:
        return minari.load_dataset(dataset_id, download=False)
    except FileNotFoundError:
        raise InputError(
            f"demonstrations: there is no local Minari data set {dataset_id!r}. See those with "
            "'minari list local', or fetch it with 'minari download'."
        ) from None
    except Exception as error:
        raise InputError(f"demonstrations: Minari cannot read {dataset_id} ({error}).") from error


def _read_minari(dataset_id: str, spec: EnvSpec) -> Arrays:
    """Return the steps of a data set that has the spaces of `spec`."""
    dataset = _open_minari(dataset_id)
    own = EnvSpec(dataset.observation_space, dataset.action_space)
    for theirs, ours in ((own.observation, spec.observation), (own.action, spec.action)):
        if theirs.outline() != ours.outline():
            raise InputError(
                f"{_MINARI}{dataset_id} does not fit the environment: it has {theirs.space} where "
                f"that has {ours.space}. Train on the environment that it was recorded in."
            )
    leaves = [*spec.observation.leaves, *spec.action.leaves]
    step_bytes = sum(leaf.size * leaf.space.dtype.itemsize for leaf in leaves)
    if dataset.total_steps * step_bytes > runtime.usable_memory() / 4:
        raise InputError(f"demonstrations: {dataset_id} takes more than a quarter of the memory.")
    episodes = []
    for episode in dataset.iterate_episodes():
        seen = {x.name: x.pick(episode.observations) for x in spec.observation.leaves}
        if spec.masked:  # data recorded without infos has no mask, which then forbids nothing
            seen[MASK] = spec.allowed(
                episode.observations, episode.infos or {}, (len(episode) + 1,)
            )
        arrays = {name: part[:-1] for name, part in seen.items()}
        arrays |= {FINAL + name: part[-1:] for name, part in seen.items()}
        arrays |= {x.name: x.pick(episode.actions) for x in spec.action.leaves}
        if COST in (episode.infos or {}):  # the first info may be the reset's
            arrays[COST] = np.asarray(episode.infos[COST])[-len(episode) :]
        truncated = np.append(episode.truncations[:-1], not episode.terminations[-1])
        ends = {"terminated": episode.terminations, "truncated": truncated}
        episodes.append(arrays | {"reward": episode.rewards} | ends)
    if not episodes:
        raise InputError(f"demonstrations: {dataset_id} has no episodes.")
    names = [name for name in episodes[0] if all(name in arrays for arrays in episodes)]
    return {name: np.concatenate([arrays[name] for arrays in episodes]) for name in names}


def checked(arrays: Arrays, spec: EnvSpec) -> Arrays:
    """Return `arrays` in the dtypes of `spec`, or raise a `ValueError` that names the field."""
    finals = {FINAL + name: kind for name, kind in spec.observed.items()}
    steps = _checked_steps({k: v for k, v in arrays.items() if k not in finals}, spec)
    if not finals.keys() & arrays.keys():
        return steps
    episodes = int(np.count_nonzero(steps["terminated"] | steps["truncated"]))
    if spec.masked:  # as an environment need give no mask at an episode's end
        arrays = {FINAL + MASK: np.ones((episodes, spec.mask_size), bool)} | arrays
    _check_fields(arrays, finals, episodes)
    _check_inside(arrays, spec.observation.leaves, FINAL)
    return steps | {name: arrays[name].astype(dtype) for name, (_, dtype) in finals.items()}


def _check_fields(arrays: Arrays, fields: Observed, rows: int) -> None:
    if missing := [name for name in fields if name not in arrays]:
        raise ValueError(f"the field {missing[0]} is missing.")
    for name, (shape, dtype) in fields.items():
        array, expected = arrays[name], (rows, *shape)
        if array.shape != expected:
            raise ValueError(f"{name} has the shape {array.shape}, but must have {expected}.")
        if array.dtype.kind not in "biuf":
            raise ValueError(f"{name} must hold numbers, not {array.dtype}.")
        if array.dtype.kind == "f":
            _require(np.abs(array) <= np.finfo(np.float32).max, name, "is NaN or infinite")
        if dtype is np.bool_:
            _require((array == 0) | (array == 1), name, "is neither 0 nor 1")


def _check_inside(arrays: Arrays, leaves: Sequence[Leaf], prefix: str = "") -> None:
    """A float observation may lie outside its bounds, as it may in the environment."""
    for leaf in leaves:
        if leaf.dtype is not np.float32 or leaf.name.startswith("action"):
            name = prefix + leaf.name
            _require(is_inside(arrays[name], leaf), name, f"is outside {leaf.space}")


def _checked_steps(arrays: Arrays, spec: EnvSpec) -> Arrays:
    leaves = [*spec.observation.leaves, *spec.action.leaves]
    specs = {leaf.name: (leaf.shape, leaf.dtype) for leaf in leaves} | spec.observed
    specs |= {"reward": ((), np.float32)} | dict.fromkeys(ENDINGS, ((), np.bool_))
    specs |= {COST: ((), np.float32)} if COST in arrays else {}
    if unknown := sorted(arrays.keys() - specs.keys()):
        hint = suggest(unknown[0], specs.keys() - arrays.keys())
        hint = hint or f" The fields are {', '.join(specs)}."
        raise ValueError(f"it has no use for the field {unknown[0]!r}.{hint}")
    steps = max(1, int(np.median([len(np.atleast_1d(array)) for array in arrays.values()] or 0)))
    _check_fields(arrays, specs, steps)
    _check_inside(arrays, leaves)
    typed = {name: arrays[name].astype(dtype, copy=False) for name, (_, dtype) in specs.items()}
    start = 0
    for leaf in spec.choices if spec.masked else ():
        chosen = (typed[leaf.name] - leaf.bounds[0]).reshape(steps, -1).astype(int)
        places = start + np.cumsum(leaf.counts) - leaf.counts + chosen
        _require(np.take_along_axis(typed[MASK], places, 1), leaf.name, f"is forbidden by {MASK}")
        start += int(leaf.counts.sum())
    typed["truncated"] = np.append(typed["truncated"][:-1], True)  # the file's end cuts an episode
    return typed


def read_for_training(path: str, spec: EnvSpec, allowed_actions: Sequence[int]) -> Arrays:
    """Like `read_demonstrations`, with the checks that are made once, before a run starts."""
    arrays = read_demonstrations(path, spec)
    _warn_of_units(arrays, spec)
    if allowed_actions and not np.isin(arrays["action"], allowed_actions).all():
        raise InputError(f"action: {path} has some outside allowed_actions.")
    return arrays


def replay_rows(arrays: Arrays, with_terminal: bool) -> Arrays:
    """Return the steps, and after each truncated episode its final observation as one more step.

    Without final observations, such an episode's last step serves as that. `with_terminal` adds
    those of terminated episodes too. `done` flags each episode's last row, and `is_step` the rows
    that were steps.
    """
    steps = {name: array for name, array in arrays.items() if not name.startswith(FINAL)}
    steps["done"] = steps["terminated"] | steps["truncated"]
    steps["is_step"] = np.ones_like(steps["done"])
    if not any(name.startswith(FINAL) for name in arrays):
        return steps
    ends = np.flatnonzero(steps["done"])
    is_added = with_terminal | ~steps["terminated"][ends]
    ends = ends[is_added]
    added = {k.removeprefix(FINAL): v[is_added] for k, v in arrays.items() if k not in steps}
    added |= {name: np.zeros(1) for name in ("reward", "terminated", "is_step")}
    added["done"], steps["done"][ends] = np.ones(1), False
    return {k: np.insert(v, ends + 1, added.get(k, v[ends]), 0) for k, v in steps.items()}


def _warn_of_units(arrays: Arrays, spec: EnvSpec) -> None:
    """Name Box observations outside their declared bounds, which are probably in other units."""
    for leaf in spec.observation.leaves:
        if not is_inside(values := arrays[leaf.name], leaf).all():
            notice(
                f"In the demonstrations, {leaf.name} runs from {values.min():g} to "
                f"{values.max():g}, outside {leaf.space}. Check that its units are the same."
            )


def checksum(arrays: Arrays) -> np.ndarray:
    """Identifies the demonstrations, wherever their file is and however it is compressed."""
    names = sorted(name for name in arrays if not name.startswith(FINAL))
    return np.array([zlib.crc32(arrays[name].tobytes()) for name in names])


def is_inside(values: np.ndarray, leaf: Leaf) -> np.ndarray:
    low, high = leaf.bounds
    if leaf.space.dtype.kind == "f":
        return (values >= low - 1e-5 * (1 + abs(low))) & (values <= high + 1e-5 * (1 + abs(high)))
    return (values >= low) & (values <= high) & (values.dtype.kind != "f" or values % 1 == 0)


def _require(holds: np.ndarray, name: str, problem: str) -> None:
    if not holds.all():
        raise ValueError(f"{name} {problem} in row {np.argwhere(~holds)[0, 0]}.")
