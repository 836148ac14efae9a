"""`export`: a run's policy in a form that runs without this package."""

from pathlib import Path
from typing import Any

from tf_agents_lite.backend import runtime
from tf_agents_lite.config.commands import ExportSettings
from tf_agents_lite.config.fields import parsed
from tf_agents_lite.errors import InputError
from tf_agents_lite.experiment.loading import (
    CustomObjects,
    RunPath,
    chosen_policy,
    following_skill,
    named_objects,
)
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.outputs import check_new_file


def export(
    directory: RunPath, *, custom_objects: CustomObjects = None, **settings: Any
) -> dict[str, Any]:
    """Write the policy, and return its path, signature and the wrappers that stay outside it.

    Keywords are the flags of the `export` command.
    """
    wanted = parsed(ExportSettings, settings)
    folder = RunFolder(directory)
    saved = following_skill(chosen_policy(folder, wanted), wanted.skill)
    is_named_litert = (wanted.output or "").lower().endswith(".tflite")
    format = wanted.format or ("litert" if is_named_litert else "saved_model")
    if is_named_litert and format != "litert":
        raise InputError("A SavedModel is a folder, not a .tflite file. Use --format=litert.")
    default = folder.path / ("policy.tflite" if format == "litert" else "saved_model")
    output = Path(wanted.output).expanduser() if wanted.output else default
    check_new_file(output)
    runtime.load_tensorflow()
    from tf_agents_lite.policies.export import write_export
    from tf_agents_lite.policies.policy import load_actor

    actor = load_actor(saved, named_objects(wanted, custom_objects))
    facts = {"output": str(output), "format": format, "step": saved.header["step"]}
    return facts | write_export(actor, format, output) | {"wrappers": saved.header["wrappers"]}
