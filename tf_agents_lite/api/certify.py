"""`certify`: how far a DQN's actions are safe from small changes of the observation."""

from typing import Any

from tf_agents_lite.api.keywords import keyword_errors
from tf_agents_lite.backend import runtime
from tf_agents_lite.config.commands import CertifySettings
from tf_agents_lite.config.fields import parsed
from tf_agents_lite.envs.definition import GivenEnv
from tf_agents_lite.errors import InputError
from tf_agents_lite.experiment.loading import RunPath, chosen_policy, env_for, fitted_spec
from tf_agents_lite.experiment.reporting import facts_of
from tf_agents_lite.experiment.skills import following_skill
from tf_agents_lite.networks.architecture import check_can_bound
from tf_agents_lite.runs.folder import RunFolder


@keyword_errors()
def certify(directory: RunPath, *, env: GivenEnv | None = None, **settings: Any) -> dict[str, Any]:
    """Find which of a DQN's actions are robust, and return what `certify --json` prints.

    Args:
        directory: the folder of a run with Q-values.
        env: makes the environment, if it is not the run's own or has no id.
        **settings: the flags of the `certify` command. `epsilon` is required.
    """
    wanted = parsed(CertifySettings, settings)
    if wanted.epsilon is None:
        raise InputError("certify needs the size of the change, as in --epsilon=0.01.")
    folder = RunFolder(directory)
    saved = following_skill(chosen_policy(folder, wanted), wanted.skill)
    if not saved.architecture.outputs.has_q_values:
        raise InputError(
            f"certify bounds Q-values, so it needs a run of dqn, not of {saved.settings['algo']}."
        )
    check_can_bound(saved.spec, saved.network, "certify")
    env_def = env_for(saved.settings, wanted, env)
    spec = fitted_spec(saved.spec, saved.network, env_def)
    runtime.load_tensorflow()
    from tf_agents_lite.analysis.certification import certify_policy
    from tf_agents_lite.analysis.scoring import EvaluationSuite
    from tf_agents_lite.policies.factory import load_actor

    actor = load_actor(saved, None, spec, wanted.device)
    suite = EvaluationSuite(
        actor, env_def, wanted, wanted.num_episodes or env_def.family.default_episodes, False
    )
    return facts_of(saved, folder, wanted, env_def) | certify_policy(actor, suite, wanted.epsilon)
