"""`load` and `export`: a run's policy for use, with this package or without it."""

import dataclasses
import importlib.util
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gymnasium import spaces

from tf_agents_lite.api.keywords import keyword_errors
from tf_agents_lite.config.commands import ExportSettings, PlaySettings, PolicySettings
from tf_agents_lite.config.fields import parsed
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.errors import InputError, missing_extra
from tf_agents_lite.experiment.loading import (
    CustomObjects,
    RunPath,
    actor_of,
    read_policy,
    with_spec,
)
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.outputs import check_new_file
from tf_agents_lite.spaces import EnvSpec, GraphSize

if TYPE_CHECKING:
    from tf_agents_lite.policies.policy import Policy

_ENDINGS = {"litert": ".tflite", "keras": ".keras", "onnx": ".onnx"}


@keyword_errors()
def load(
    directory: RunPath,
    checkpoint: str | int = "final",
    custom_objects: CustomObjects = None,
    *,
    arms: int | None = None,
    seed: int | None = None,
    column: int | None = None,
    skill: int | None = None,
    max_nodes: int | None = None,
    max_edges: int | None = None,
) -> "Policy":
    """Return a run's policy. It needs no environment, and imports nothing that the run names.

    Args:
        directory: the run's folder.
        checkpoint: `final` (the latest), `best`, or the step of a checkpoint.
        custom_objects: by name, the layers of the run's own encoder that Keras does not have.
        arms: another number of arms, for an armwise or posterior network.
        seed: for the actions that `act` samples.
        column: which column of a progressive network; from 0, and by default the newest.
        skill: which of a DIAYN run's skills to follow.
        max_nodes, max_edges: the padded size of Graphs, if it is to differ from training's.
    """
    wanted = parsed(PolicySettings, {"checkpoint": checkpoint, "column": column, "skill": skill})
    saved = read_policy(RunFolder(directory), wanted)
    spec = saved.spec
    if arms is not None:
        if saved.network.network == "plain" or not 2 <= arms <= 1000:
            raise InputError("arms takes 2 to 1,000, and an armwise or posterior network.")
        spec = dataclasses.replace(spec, action_space=spaces.Discrete(arms))
    if max_nodes is not None or max_edges is not None:
        limits = parsed(PlaySettings, {"max_nodes": max_nodes, "max_edges": max_edges})
        spec = _with_graph_size(spec, saved.network, limits)
    actor = actor_of(with_spec(saved, spec), wanted, custom_objects)
    from tf_agents_lite.policies.policy import Policy

    return Policy(actor, seed)


def _with_graph_size(own: EnvSpec, network: NetworkSettings, limits: PlaySettings) -> EnvSpec:
    if own.graph_size is None:
        raise InputError("max_nodes and max_edges cannot apply: they need Graph observations.")
    nodes, edges = own.graph_size
    size = GraphSize(limits.max_nodes or nodes, limits.max_edges or edges)
    actions, picks_a_node = own.action.space, network.pick_node and not network.meta
    if limits.max_nodes and picks_a_node and isinstance(actions, spaces.Discrete):
        actions = spaces.Discrete(size.nodes, start=actions.start)
    return dataclasses.replace(own, action_space=actions, graph_size=size)


@keyword_errors()
def export(
    directory: RunPath, *, custom_objects: CustomObjects = None, **settings: object
) -> dict[str, Any]:
    """Write the policy, and return its path, signature and the wrappers that stay outside it.

    Args:
        directory: the run's folder.
        custom_objects: by name, the layers of the run's own encoder that Keras does not have.
        **settings: the flags of the `export` command, such as `format` and `output`.
    """
    wanted = parsed(ExportSettings, settings)
    folder = RunFolder(directory)
    saved = read_policy(folder, wanted)
    format = _format_of(wanted)
    if format == "onnx" and not all(map(importlib.util.find_spec, ("tf2onnx", "onnxruntime"))):
        raise missing_extra("An ONNX export", "onnx")
    default = folder.path / (f"policy{_ENDINGS[format]}" if format in _ENDINGS else "saved_model")
    output = Path(wanted.output).expanduser() if wanted.output else default
    check_new_file(output)
    actor = actor_of(saved, wanted, custom_objects)
    from tf_agents_lite.policies.export_files import write_export

    facts = {"output": str(output), "format": format, "step": saved.header.step}
    facts["action_mode"] = "stochastic" if actor.stochastic else "deterministic"
    return facts | write_export(actor, format, output) | {"wrappers": saved.header.wrappers}


def _format_of(wanted: ExportSettings) -> str:
    """The format that was asked for, or else the one that the output's name stands for."""
    ending = Path(wanted.output or "").suffix
    named = next((name for name in _ENDINGS if _ENDINGS[name] == ending.lower()), None)
    format = wanted.format or named
    # The 5 of "model_0.5" names no format.
    if format is None and re.fullmatch(r"\.[a-z]\w*", ending, re.IGNORECASE):
        raise InputError(
            f"There is no export to {ending} files. End the name in one of "
            f"{', '.join(_ENDINGS.values())}, or add --format=saved_model for a folder."
        )
    if named not in (None, "keras", format):
        raise InputError(f"A {ending} file needs --format={named}. Or rename the output.")
    if format == "keras" and wanted.output and ending != ".keras":
        raise InputError("Keras opens only files that end in .keras. Rename the output.")
    return format or "saved_model"
