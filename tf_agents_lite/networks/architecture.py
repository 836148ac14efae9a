"""A network described as data. This loads no TensorFlow, so that planning can ask about it too."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from tf_agents_lite.config.fields import parsed
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.config.priors import BanditProblem
from tf_agents_lite.errors import refuse_obstacles
from tf_agents_lite.networks.reading import encoder_for
from tf_agents_lite.spaces import EnvSpec, spec_from_json, spec_to_json

# What a network is given beside the observation's leaves and the action mask:
STARTS = "starts"  # memory is cleared before this step
# If its `conditioning` has them: which of DIAYN's skills it follows, and which agent it acts for.
SKILL, AGENT = "skill", "agent"
# And with `meta`:
LAST_ACTION = "last_action"  # one-hot where discrete; zeros at the start of a trial
LAST_REWARD = "last_reward"
NEW_EPISODE = "new_episode"
TIME = "time"  # the fraction of the trial that has passed
FEEDBACK = (LAST_ACTION, LAST_REWARD, NEW_EPISODE, TIME)
DEFAULT_HORIZON = 1000  # the scale of the time input where episodes have no limit


@dataclasses.dataclass(frozen=True)
class Outputs:
    """What an algorithm needs of its network. Each subclass stands for a kind of network."""

    has_q_values: ClassVar[bool] = False  # in place of a policy
    values_actions: ClassVar[bool] = False  # and so its memory is told which one was taken

    @property
    def why_no_values(self) -> str | None:
        """Why the policy gives no values outside training, if it does not."""
        return None


@dataclasses.dataclass(frozen=True)
class ActorCritic(Outputs):
    """A policy, and the value of the observation."""

    has_critic: bool = True
    intrinsic_value: bool = False  # a second value, for an intrinsic reward
    value_gain: float = 1.0  # of the critic's first weights in its last layer
    state_size: int = 0  # of the global state that a central critic sees
    cost_value: bool = False  # a further value, of the costs

    @property
    def why_no_values(self) -> str | None:
        if not self.has_critic:
            return "it was trained without a critic"
        return "its critic needs training's global state" if self.state_size else None


@dataclasses.dataclass(frozen=True)
class TwinCritics(Outputs):
    """A policy within the actions' bounds, and two values of an observation and an action."""

    values_actions = True
    is_deterministic: bool = False
    cost_value: bool = False  # each critic also values the costs


@dataclasses.dataclass(frozen=True)
class QValues(Outputs):
    """The value of each action."""

    has_q_values = values_actions = True
    dueling: bool = False


@dataclasses.dataclass(frozen=True)
class RewardModel(Outputs):
    """A contextual bandit's expected reward of each arm."""

    has_q_values = True


_OUTPUTS = {kind.__name__: kind for kind in (ActorCritic, TwinCritics, QValues, RewardModel)}


class OneHot(NamedTuple):
    """An input that says which of `size` policies the network is to be."""

    size: int
    fixed: int | None = None  # the one that it always is, so that it takes no such input


@dataclasses.dataclass(frozen=True)
class Architecture:
    """All that it takes to build a policy's network again, but the weights."""

    spec: EnvSpec
    settings: NetworkSettings
    outputs: Outputs = ActorCritic()
    conditioning: Mapping[str, OneHot] = dataclasses.field(default_factory=dict)
    encoders: dict[str, Any] = dataclasses.field(default_factory=dict)  # the user's Keras configs
    previous: "Architecture | None" = None  # the frozen column before, in a progressive network
    problem: BanditProblem | None = None  # the prior and horizon that a posterior network plans by

    @property
    def reads_last_action(self) -> bool:
        has_memory = self.settings.memory != "none"
        return self.settings.meta or (has_memory and self.outputs.values_actions)

    def input_size(self, name: str) -> int:
        """Return the size of a one-hot input that it must be given, or 0 if it takes none."""
        size, fixed = self.conditioning.get(name, OneHot(0))
        return size if fixed is None else 0

    def conditioned(self, name: str, one_hot: OneHot) -> "Architecture":
        return dataclasses.replace(self, conditioning={**self.conditioning, name: one_hot})

    def to_json(self) -> dict[str, object]:
        return {
            "spec": spec_to_json(self.spec),
            "settings": dataclasses.asdict(self.settings),
            "outputs": [type(self.outputs).__name__, dataclasses.asdict(self.outputs)],
            "conditioning": self.conditioning,
            "encoders": self.encoders,
            "previous": self.previous and self.previous.to_json(),
            "problem": self.problem and self.problem._asdict(),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Architecture":
        kind, options = data["outputs"]
        return cls(
            spec=spec_from_json(data["spec"]),
            settings=parsed(NetworkSettings, data["settings"]),
            outputs=_OUTPUTS[kind](**options),
            conditioning={name: OneHot(*x) for name, x in data["conditioning"].items()},
            encoders=data["encoders"],
            previous=data["previous"] and cls.from_json(data["previous"]),
            problem=BanditProblem(**data["problem"]) if data.get("problem") else None,
        )


def check_can_bound(spec: EnvSpec, settings: NetworkSettings, what: str) -> None:
    """Refuse a network that interval bounds cannot pass through."""
    boxes = [leaf for leaf in spec.observation.leaves if leaf.is_box]
    obstacles = {
        "Box observations, since no others can change by a small amount": not boxes,
        "a network without layer_norm or batch_norm": settings.layer_norm or settings.batch_norm,
        "a network without memory": settings.memory != "none",
        "a built-in encoder": settings.has_own_encoder,
        "observations without a Graph": spec.graph_size,
        "--encoder=flat, since a small grid of integers is read as symbols": any(
            encoder_for(leaf, settings) == "grid" and leaf.space.dtype.kind != "f" for leaf in boxes
        ),
    }
    refuse_obstacles(what, obstacles)
