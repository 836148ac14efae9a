"""`export`: a run's policy in a form that runs without this package."""

import importlib.util
import re
from pathlib import Path
from typing import Any

from tf_agents_lite.api.keywords import keyword_errors
from tf_agents_lite.backend import runtime
from tf_agents_lite.config.commands import ExportSettings
from tf_agents_lite.config.fields import parsed
from tf_agents_lite.errors import InputError, missing_extra
from tf_agents_lite.experiment.loading import CustomObjects, RunPath, chosen_policy, named_objects
from tf_agents_lite.experiment.skills import following_skill
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.outputs import check_new_file

_ENDINGS = {"litert": ".tflite", "keras": ".keras", "onnx": ".onnx"}


@keyword_errors()
def export(
    directory: RunPath, *, custom_objects: CustomObjects = None, **settings: Any
) -> dict[str, Any]:
    """Write the policy, and return its path, signature and the wrappers that stay outside it.

    Args:
        directory: the run's folder.
        custom_objects: by name, the layers of the run's own encoder that Keras does not have.
        **settings: the flags of the `export` command, such as `format` and `output`.
    """
    wanted = parsed(ExportSettings, settings)
    folder = RunFolder(directory)
    saved = following_skill(chosen_policy(folder, wanted), wanted.skill)
    format = _format_of(wanted)
    if format == "onnx" and not all(map(importlib.util.find_spec, ("tf2onnx", "onnxruntime"))):
        raise missing_extra("An ONNX export", "onnx")
    default = folder.path / (f"policy{_ENDINGS[format]}" if format in _ENDINGS else "saved_model")
    output = Path(wanted.output).expanduser() if wanted.output else default
    check_new_file(output)
    runtime.load_tensorflow()
    from tf_agents_lite.policies.export_files import write_export
    from tf_agents_lite.policies.factory import load_actor

    actor = load_actor(saved, named_objects(wanted, custom_objects))
    if wanted.stochastic is not None:
        actor.stochastic = wanted.stochastic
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
