"""A local Minari data set, as the arrays of a file of demonstrations."""

import numpy as np

from tf_agents_lite.backend import runtime
from tf_agents_lite.data import FINAL
from tf_agents_lite.errors import InputError, missing_extra
from tf_agents_lite.spaces import MASK, Arrays, EnvSpec

PREFIX = "minari:"


def read_minari(dataset_id: str, spec: EnvSpec) -> Arrays:
    """Return the steps of a data set that has the spaces of `spec`. Nothing is fetched."""
    try:
        import minari
    except ImportError as error:
        raise missing_extra(f"demonstrations={PREFIX}ID", "minari") from error
    try:
        dataset = minari.load_dataset(dataset_id, download=False)
    except FileNotFoundError:
        raise InputError(
            f"demonstrations: there is no local Minari data set {dataset_id!r}. See those with "
            "'minari list local', or fetch it with 'minari download'."
        ) from None
    except Exception as error:
        raise InputError(f"demonstrations: Minari cannot read {dataset_id} ({error}).") from error
    own = EnvSpec(dataset.observation_space, dataset.action_space)
    for theirs, ours in ((own.observation, spec.observation), (own.action, spec.action)):
        if theirs.outline() != ours.outline():
            raise InputError(
                f"{PREFIX}{dataset_id} does not fit the environment: it has {theirs.space} where "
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
            mask, rows = spec.mask_of(episode.observations, episode.infos or {}), len(episode) + 1
            mask = np.ones((rows, spec.mask_size)) if mask is None else mask
            seen[MASK] = spec.flat_mask(mask, (rows,))
        arrays = {name: part[:-1] for name, part in seen.items()}
        arrays |= {FINAL + name: part[-1:] for name, part in seen.items()}
        arrays |= {x.name: x.pick(episode.actions) for x in spec.action.leaves}
        truncated = np.append(episode.truncations[:-1], not episode.terminations[-1])
        ends = {"terminated": episode.terminations, "truncated": truncated}
        episodes.append(arrays | {"reward": episode.rewards} | ends)
    if not episodes:
        raise InputError(f"demonstrations: {dataset_id} has no episodes.")
    return {name: np.concatenate([arrays[name] for arrays in episodes]) for name in episodes[0]}
