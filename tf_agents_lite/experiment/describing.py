"""What results say about the policy that they come from."""

from collections.abc import Mapping
from typing import Any

from tf_agents_lite.config.commands import PlaySettings
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.networks.architecture import HeadSpec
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
        "step": saved.header.step,
        "env_name": env_def.name,
        "env_kwargs": dict(env_def.kwargs),
        "seed": wanted.seed,
        "column": len(saved.header.earlier),
        "columns": len(saved.header.earlier) + 1 + saved.later_columns,
        "skill": saved.head_spec.skill,
        "network": saved.settings["network"],
        "learning_signal": saved.settings.get("learning_signal", "reward"),
        "description": describe_network(saved.settings, saved.head_spec, env_def),
    }


def describe_network(settings: Mapping[str, Any], heads: HeadSpec, env_def: EnvDefinition) -> str:
    """Sum up a run's network in a line. An older run's `settings` may lack some."""
    sizes, network = "-".join(map(str, settings["hidden_sizes"])), settings["network"]
    shared = " shared by all arms" if network == "armwise" else ""
    intrinsic = settings.get("intrinsic", "none")
    features = {
        f"{settings['encoder']} encoder": settings["encoder"] != "auto",
        f"dense {sizes}": network == "plain" and sizes,
        f"dense {sizes} shared by all arms": network == "posterior" and sizes,
        f"{settings['memory'].upper()} {settings['memory_size']}{shared}": settings["memory"]
        != "none",
        "meta inputs": settings["meta"] and network != "posterior",
        "dueling Q-values" if heads.dueling else "Q-values": heads.q_values,
        "message passing": settings.get("max_nodes"),
        "shared by the agents": settings.get("share_parameters"),
        "central critic": settings.get("central_critic"),
        "on frozen columns": settings.get("progressive_from"),
        f"{intrinsic} reward": intrinsic != "none",
    }
    parts = ", ".join(name for name, is_present in features.items() if is_present)
    text = f"{network} ({parts})" if parts else network
    if settings.get("learning_signal") == "regret":
        return f"{text}; the simulator's arm means shaped learning (expected regret)"
    has_arms = "arms" in env_def.family.conditions
    return f"{text}; learning used sampled rewards alone" if has_arms else text
