"""`certify`: how far a DQN's actions are safe from small changes of the observation."""

from typing import Any

from tf_agents_lite import runtime
from tf_agents_lite.config.commands import CertifySettings
from tf_agents_lite.config.fields import parsed
from tf_agents_lite.describing import facts_of
from tf_agents_lite.envs.task import Factory
from tf_agents_lite.errors import InputError
from tf_agents_lite.networks.choice import check_can_bound
from tf_agents_lite.reading import (
    RunPath,
    chosen_policy,
    default_episodes,
    fitted_interface,
    following_skill,
    task_for,
)
from tf_agents_lite.runs.folder import RunFolder


def certify(directory: RunPath, *, env: Factory | None = None, **settings: Any) -> dict[str, Any]:
    """Return what `certify --json` prints. Keywords are that command's flags."""
    wanted = parsed(CertifySettings, settings)
    if wanted.epsilon is None:
        raise InputError("certify needs the size of the change, as in --epsilon=0.01.")
    folder = RunFolder(directory)
    saved = following_skill(chosen_policy(folder, wanted), wanted.skill)
    if not saved.header["actor"]["readout"].get("q_values"):
        raise InputError(
            f"certify bounds Q-values, so it needs a run of dqn, not of {saved.settings['algo']}."
        )
    check_can_bound(saved.interface, saved.network, "certify")
    task = task_for(saved.settings, wanted, env)
    interface = fitted_interface(saved.interface, saved.network, task)
    runtime.load_tensorflow()
    from tf_agents_lite.analysis.certification import certify_policy
    from tf_agents_lite.analysis.scoring import Match
    from tf_agents_lite.runs.policy import load_actor

    actor = load_actor(saved, None, interface)
    match = Match(actor, task, wanted, wanted.num_episodes or default_episodes(task), False)
    return facts_of(saved, folder, wanted, task) | certify_policy(actor, match, wanted.epsilon)
