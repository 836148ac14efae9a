"""What results say about the policy that they come from."""

from collections.abc import Mapping
from typing import Any

from tf_agents_lite.config.commands import PlaySettings
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.runs.folder import RunFolder


def facts_of(
    saved: Checkpoint, folder: RunFolder, wanted: PlaySettings, env_def: EnvDefinition
) -> dict[str, Any]:
    """Which policy played, and where."""
    is_best = saved.path.name == "best.npz"
    return {
        "run": str(folder.path),
        "checkpoint": "best" if is_best else wanted.checkpoint.lower().replace("best", "final"),
        "step": saved.header["step"],
        "env_name": env_def.name,
        "env_kwargs": dict(env_def.kwargs),
        "seed": wanted.seed,
        "column": len(saved.header["earlier"]),
        "columns": saved.header["columns"],
        "skill": saved.header["actor"]["readout"].get("skill"),
        "network": saved.settings["network"],
        "learning_signal": saved.settings.get("learning_signal", "reward"),
        "description": describe_network(saved.settings, "arms" in env_def.family.conditions),
    }


def describe_network(settings: Mapping[str, Any], is_bandit: bool) -> str:
    sizes = "-".join(map(str, settings["hidden_sizes"]))
    parts = [f"{settings['encoder']} encoder"] * (settings["encoder"] != "auto")
    if settings["network"] == "plain" and sizes:
        parts.append(f"dense {sizes}")
    if settings["memory"] != "none":
        shared = " shared by all arms" * (settings["network"] == "armwise")
        parts.append(f"{settings['memory'].upper()} {settings['memory_size']}{shared}")
    parts += ["meta inputs"] * settings["meta"]
    parts += [f"{'dueling ' * settings['dueling']}Q-values"] if "dueling" in settings else []
    parts += ["message passing"] * bool(settings.get("max_nodes"))
    parts += ["shared by the agents"] * settings.get("share_parameters", False)
    parts += ["on frozen columns"] * bool(settings.get("progressive_from"))
    parts += (
        [f"{settings['intrinsic']} reward"] if settings.get("intrinsic", "none") != "none" else []
    )
    text = f"{settings['network']} ({', '.join(parts)})" if parts else settings["network"]
    if settings.get("learning_signal") == "regret":
        return f"{text}; the simulator's arm means shaped learning (expected regret)"
    return f"{text}; learning used sampled rewards alone" if is_bandit else text
