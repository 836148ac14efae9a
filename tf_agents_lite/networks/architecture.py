"""A network described as data. This loads no TensorFlow, so that planning can ask about it too."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tf_agents_lite.config.fields import parsed
from tf_agents_lite.config.priors import BanditProblem
from tf_agents_lite.config.settings import NetworkSettings
from tf_agents_lite.errors import refuse_obstacles
from tf_agents_lite.networks.reading import encoder_for
from tf_agents_lite.spaces import EnvSpec, spec_from_json, spec_to_json

# What a network is given beside the observation's leaves and the action mask:
STARTS = "starts"  # memory is cleared before this step
SKILL = "skill"  # one-hot; only for a network with skills
AGENT = "agent"  # one-hot among like agents; only with `agent_ids`
# And with `meta`:
LAST_ACTION = "last_action"  # one-hot where discrete; zeros at the start of a trial
LAST_REWARD = "last_reward"
NEW_EPISODE = "new_episode"
TIME = "time"  # the fraction of the trial that has passed
FEEDBACK = (LAST_ACTION, LAST_REWARD, NEW_EPISODE, TIME)
DEFAULT_HORIZON = 1000  # the scale of the time input where episodes have no limit


@dataclasses.dataclass(frozen=True)
class HeadSpec:
    """Which outputs an algorithm needs of the network."""

    has_critic: bool = True
    q_values: bool = False  # in place of a policy's logits
    dueling: bool = False
    linear_head: bool = False  # the Q-values are a contextual bandit's model of the rewards
    # For Box actions: "squashed" as in SAC, or "deterministic" as in TD3. Either comes with two
    # critics of an observation and an action, in place of a critic of the observation.
    bounded_policy: str | None = None
    intrinsic_value: bool = False  # a second value head, for an intrinsic reward
    value_gain: float = 1.0  # of the critic's first weights in its last layer
    agent_ids: bool = False  # with several agents, it is told which of them it acts for
    like_agents: int = 0  # in each of their networks: how many ids there are
    state_size: int = 0  # of the global state that a central critic sees
    skills: int = 0  # how many it can be told to follow
    skill: int | None = None  # the one that it always follows

    @property
    def has_values(self) -> bool:
        """Whether it can give values outside training, where there is no global state."""
        return self.has_critic and not self.state_size

    @property
    def open_skills(self) -> int:
        """How many skills the policy has, if none has been chosen."""
        return self.skills if self.skill is None else 0


@dataclasses.dataclass(frozen=True)
class Architecture:
    """All that it takes to build a policy's network again, but the weights."""

    spec: EnvSpec
    settings: NetworkSettings
    head_spec: HeadSpec = HeadSpec()
    encoders: dict[str, Any] = dataclasses.field(
        default_factory=dict
    )  # the user's, as Keras configs
    previous: "Architecture | None" = None  # the frozen column before, in a progressive network
    problem: BanditProblem | None = None  # the prior and horizon that a posterior network plans by

    def to_json(self) -> dict[str, Any]:
        return {
            "spec": spec_to_json(self.spec),
            "settings": dataclasses.asdict(self.settings),
            "head_spec": dataclasses.asdict(self.head_spec),
            "encoders": self.encoders,
            "previous": self.previous and self.previous.to_json(),
            "problem": self.problem and self.problem._asdict(),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Architecture":
        settings, heads = parsed(NetworkSettings, data["settings"]), HeadSpec(**data["head_spec"])
        previous = data["previous"] and cls.from_json(data["previous"])
        problem = BanditProblem(**data["problem"]) if data.get("problem") else None
        spec = spec_from_json(data["spec"])
        return cls(spec, settings, heads, data["encoders"], previous, problem)


def check_can_bound(spec: EnvSpec, settings: NetworkSettings, what: str) -> None:
    """Refuse a network that interval bounds cannot pass through."""
    boxes = [leaf for leaf in spec.observation.leaves if leaf.is_box]
    obstacles = {
        "Box observations, since no others can change by a small amount": not boxes,
        "a network without layer_norm or batch_norm": settings.layer_norm or settings.batch_norm,
        "a built-in encoder": settings.has_own_encoder,
        "observations without a Graph": spec.graph_size,
        "--encoder=flat, since a small grid of integers is read as symbols": any(
            encoder_for(leaf, settings) == "grid" and leaf.space.dtype.kind != "f" for leaf in boxes
        ),
    }
    refuse_obstacles(what, obstacles)
