"""Brings files of earlier formats up to the present one, as they are read."""

import dataclasses
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tf_agents_lite.config import yaml_files
from tf_agents_lite.config.fields import Given, fields_of
from tf_agents_lite.config.layers import peek
from tf_agents_lite.config.learning import NeuralSettings
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.data import Variables
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import notice
from tf_agents_lite.spaces import Arrays, EnvSpec, spec_from_json
from tf_agents_lite.spaces.multi_agent import MultiAgentSpec, return_keys_of

Json = dict[str, Any]

_RENAMED_IN_3 = {
    r"(^|/)collector/player(?=/|$)": r"\1collector/policy",
    r"(^|/)collector/percept/": r"\1collector/policy_input/",
    r"(network/(agent\d+/)?)towers/": r"\1torsos/",
    r"network/side_value/": "network/second_value/",
    r"^facts$": "metadata",
}
# Every run's config.yaml has all of these, and hardly any file that a person wrote.
_IN_EVERY_RUN = {"algo", "preset", "keep_checkpoints", "env_timeout", "normalize_observations"}
_CONTEXTUAL = {
    "linucb": (),
    "lints": (),
    "neural_linear": ("encoder", "hidden_sizes", "activation"),
}


def migrated_settings(entries: Mapping[str, Given]) -> dict[str, Given]:
    """If these are an older run's config.yaml, return those that mean the same today."""
    if "seek_termination" in entries and "intrinsic" in entries:
        if str(entries["intrinsic"].value).lower() == "diayn":
            notice("seek_termination is no longer read: half of the skills seek termination.")
        entries = {name: entry for name, entry in entries.items() if name != "seek_termination"}
    if not _IN_EVERY_RUN.issubset(entries):
        return dict(entries)
    saved = {name: entry.value for name, entry in entries.items()}
    implied = {
        k: Given(v, is_inherited=True, source="older run") for k, v in _implied(saved).items()
    }
    unused: set[str] = set()
    if saved["algo"] in _CONTEXTUAL:  # they held a network's settings, at values that were fixed
        unused = fields_of(NeuralSettings).keys() - fields_of(BaseSettings).keys()
        unused -= set(_CONTEXTUAL[saved["algo"]])
    return {name: entry for name, entry in {**entries, **implied}.items() if name not in unused}


def _implied(saved: Json) -> Json:
    """What a config.yaml left unsaid."""
    implied: Json = {"standardize_pixels": False, "max_nodes": 0}  # at first, no Graph was read
    implied["bfloat16"] = False
    if "preprocessing_version" not in saved:  # only DQN lacked normalize_rewards
        implied |= {"preprocessing_version": 1, "normalize_rewards": False}
    if saved.get("intrinsic") in ("rnd", "icm"):
        implied |= {"intrinsic_schedule": "constant", "episodic_novelty": False}
    if "replay_ratio" in saved:
        implied["overlap_updates"] = False
    if "policy_delay" in saved:  # SAC or TD3
        implied["critic_version"] = 1
    if "sharing_weight" in saved and str(saved["share_parameters"]).lower() == "false":
        implied |= {"max_importance_weight": None, "sharing_until": None}
    return {name: value for name, value in implied.items() if name not in saved}


def as_trained(entries: Mapping[str, Given], trained: Mapping[str, Given]) -> dict[str, Given]:
    """Return a run's settings, with those that meant something else when it was `trained`.

    Its config.yaml and its command still say 1 where an Atari run of format 2 skipped 4 frames.
    """
    used, shown = (peek(each, "env_kwargs") for each in (trained, entries))
    if used.get("frameskip") == 4 and shown == {**used, "frameskip": 1}:
        notice("This run was trained with a frameskip of 4, and keeps it.")
        return {**entries, "env_kwargs": trained["env_kwargs"]}
    return dict(entries)


def env_as_trained(env_def: EnvDefinition, trained: EnvSpec, arrays: Arrays) -> EnvDefinition:
    """Return `env_def` without what an older run, which saved these, did not see of it."""
    spec = env_def.spec
    if env_def.masks_by_method and not trained.masked:
        notice("This run was begun without action_masks(), and goes on without it.")
        spec = dataclasses.replace(spec, masked=False)
    if env_def.vector.size and trained.time_limit is None:  # its network is shaped without one
        spec = dataclasses.replace(spec, time_limit=None)
    has_regret = any(name.endswith("totals/regret") for name in arrays)
    if env_def.reports_means and not has_regret:  # its log has no such column
        family = dataclasses.replace(env_def.family, episode_sums=())
        env_def = dataclasses.replace(env_def, family=family)
    return dataclasses.replace(env_def, spec=spec)


def completed(arrays: Arrays, variables: Variables) -> Arrays:
    """Older checkpoints have no state of random layers, so those keep the one that they have."""
    return {k: v.numpy() for k, v in variables.items() if k.startswith("seeds/")} | arrays


def is_unmarked_continuation(events: Path, board: Mapping[str, object]) -> bool:
    """Whether a run wrote this event file after a resume, when its files had no suffix yet."""
    if "suffix" in board:
        return False
    contents = events.read_bytes()  # our points, but not a run's start
    return b"speed/steps_per_second" in contents and b"settings" not in contents


def migrated(header: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    if header["format"] == 1:
        header["actor"]["readout"] = {"has_critic": header["actor"].pop("has_critic")}
    if header["format"] <= 2:
        for old, new in _RENAMED_IN_3.items():
            arrays = {re.sub(old, new, name): array for name, array in arrays.items()}
        arrays |= {k: v.astype(float) for k, v in arrays.items() if "collector/totals/" in k}
        names = {"logbook": "logger", "validation": "evaluation"}
        header = {names.get(name, name): value for name, value in header.items()}
        if "actor" in header:  # a replay's files have none
            header["architecture"] = _architecture(header.pop("actor"))
            arrays = _with_agent_names(arrays, header["architecture"]["spec"])
            for run in (header, *header.get("earlier", ())):
                _settle_frameskip(run)
    if header["format"] <= 4 and "architecture" in header:
        _split_head_spec(header["architecture"])
        arrays = _with_first_critics(header, arrays)
    if "machine" in header:
        header["machine"].setdefault("convolutions", "float32")
    if "names" in header:  # the hashes of a log's rows
        header = {"reward_unit": ""} | header
    arrays = _with_attributes(_without_collector(_without_bounds(arrays)))
    return header, _with_goal_endings(header, _without_statistics_of_sums(arrays))


def _split_head_spec(architecture: Json) -> None:
    """One record held the kind of network, the options of every kind, and its one-hot inputs."""
    old = architecture.pop("head_spec")
    if old.get("linear_head"):
        outputs = ["RewardModel", {}]
    elif old.get("q_values"):
        outputs = ["QValues", {"dueling": old["dueling"]}]
    elif old.get("bounded_policy"):
        outputs = ["TwinCritics", {"is_deterministic": old["bounded_policy"] == "deterministic"}]
    else:
        names = ("has_critic", "intrinsic_value", "value_gain", "state_size")
        outputs = ["ActorCritic", {name: old[name] for name in names if name in old}]
    skills = {"skill": [old["skills"], old["skill"]]} if old.get("skills") else {}
    architecture |= {"outputs": outputs, "conditioning": skills}
    architecture["settings"]["agent_ids"] = old.get("agent_ids", False)
    if architecture["previous"]:
        _split_head_spec(architecture["previous"])


def _with_first_critics(header: Json, arrays: Arrays) -> Arrays:
    """SAC and TD3 had one kind of critic, and SAC one temperature."""
    if header["architecture"]["outputs"][0] != "TwinCritics":
        return arrays
    header["architecture"]["settings"]["critic_version"] = 1
    header["config"] = yaml_files.dump(yaml_files.parse(header["config"]) | {"critic_version": 1})
    return {re.sub("^log_temperature$", "log_temperatures/box", k): v for k, v in arrays.items()}


def _without_bounds(arrays: Arrays) -> Arrays:
    """A contextual bandit's network took any context, and clipped its encoder's inputs at 10."""
    for name in [name for name in arrays if name.endswith("network/inverse_std")]:
        network, largest = name.removesuffix("inverse_std"), np.finfo(np.float32).max
        bounds = np.full((2, len(arrays[name])), [[-largest], [largest]], np.float32)
        arrays = {f"{network}bounds": bounds, f"{network}limit": np.array(10, np.float32)} | arrays
    return arrays


def _without_collector(arrays: Arrays) -> Arrays:
    """Cloning read its demonstrations through the collector, as if they were environments."""
    if "env/checksum" not in arrays:
        return arrays
    renamed = {re.sub("^collector/policy/", "log/state/", k): v for k, v in arrays.items()}
    return renamed | {"log/checksum": arrays["env/checksum"]}


def _with_attributes(arrays: Arrays) -> Arrays:
    """Nothing was kept of the environments' attributes, or of what `set_attr` had set."""
    nothing: Json = {
        "first_numbers": {},
        "changes": [],
        "numbers": {},
        "checksums": {},
        "first_reset": {},
    }
    for name in [name for name in arrays if name.endswith("env/header")]:
        copies = json.loads(str(arrays[name]))
        copies = {key: [empty] * len(copies["seeds"]) for key, empty in nothing.items()} | copies
        assigned = {name.removesuffix("header") + "assigned": np.array("{}")}
        arrays = assigned | arrays | {name: np.array(json.dumps(copies))}
    return arrays


def _with_goal_endings(header: Json, arrays: Arrays) -> Arrays:
    """Hindsight replay had not learned whether reaching a goal ends an episode."""
    if "replay/head" not in arrays or not yaml_files.parse(header["config"]).get("her"):
        return arrays
    return {"hindsight/least_shortfalls": np.full(2, np.inf, np.float32)} | arrays


def _without_statistics_of_sums(arrays: Arrays) -> Arrays:
    """RND and ICM kept statistics of their bonus's discounted sums, and not of the bonus itself."""
    for scaler in ("rewards/rnd/scaler", "rewards/icm/scaler"):
        if f"{scaler}/discounted" in arrays:
            arrays = arrays | {f"{scaler}/moments/2_count": np.zeros(())}
    return arrays


def _with_agent_names(arrays: Arrays, spec: Json) -> Arrays:
    """The keys of agents' returns had underscores for all letters outside ASCII."""
    if not isinstance(team := spec_from_json(spec), MultiAgentSpec):
        return arrays
    old = return_keys_of([re.sub(r"[^\0-\x7f]", "_", str(agent)) for agent in team.agents])
    names = zip(old, team.return_keys, strict=True)
    renamed = {f"collector/totals/{key}": f"collector/totals/{new}" for key, new in names}
    return {renamed.get(name, name): array for name, array in arrays.items()}


def _settle_frameskip(run: Json) -> None:
    """On Atari, a frameskip of 1 meant 4."""
    if "PressFire" in run["wrappers"]:
        settings = yaml_files.parse(run["config"])
        if settings["env_kwargs"].get("frameskip") == 1:
            settings["env_kwargs"]["frameskip"] = 4
            run["config"] = yaml_files.dump(settings)


def _architecture(actor: Json) -> Json:
    heads = {name.replace("side_", "intrinsic_"): value for name, value in actor["readout"].items()}
    previous = actor.get("previous") and _architecture(actor["previous"])
    actor["settings"]["preprocessing_version"] = 1
    return actor | {"spec": actor["interface"], "head_spec": heads, "previous": previous}
