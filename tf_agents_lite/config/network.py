"""The settings of a network, in groups. An algorithm takes the groups that it uses."""

from dataclasses import dataclass
from typing import Any

from gymnasium import spaces

from tf_agents_lite.config.fields import setting
from tf_agents_lite.config.needs import (
    BOX_ACTIONS,
    GRAPH,
    IMAGES,
    ONE_AGENT,
    ONLINE,
    Need,
    choice,
    flag,
)
from tf_agents_lite.spaces import EnvSpec, MultiAgentSpec


def _can_pick_nodes(spec: EnvSpec) -> bool:
    if isinstance(spec, MultiAgentSpec):
        return all(member.masked and _can_pick_nodes(member) for member in spec.members)
    if len(spec.observation.graphs) != 1 or spec.graph_size is None:
        return False
    if isinstance(spec.action.space, spaces.MultiDiscrete):
        sizes = spec.component_sizes
        return spec.masked and len(set(sizes)) == 1 and len(sizes) <= spec.graph_size.nodes
    return isinstance(spec.action.space, spaces.Discrete)


GATED_CELLS = ("lstm", "gru")  # the memories that an armwise network can have
PLAIN = Need("--network=plain", lambda settings, _: settings.network_settings.network == "plain")
_CENTRED_PIXELS = Need("a newer run", lambda settings, _: settings.preprocessing_version > 1)
_DENSE = Need("hidden_sizes", lambda settings, _: settings.hidden_sizes)
_NO_BATCH_NORM = Need("--nobatch_norm", lambda settings, _: not settings.batch_norm)
_CHOICES = Need("discrete actions", lambda _, task: task.spec.choices)
_LIKE_AGENTS = Need(
    "several agents with the same spaces", lambda _, task: task.spec.has_homogeneous_agents
)
_MEMORY = choice("memory", *GATED_CELLS, "lru", "transformer")
_NODES = Need(
    "one Graph in an agent's observation, and Discrete actions; with a mask, also several agents, "
    "or MultiDiscrete actions whose components are alike",
    lambda _, task: _can_pick_nodes(task.spec),
)
_ONE_CHOICE = Need(
    "Discrete actions, and one agent",
    lambda _, task: isinstance(task.spec.action.space, spaces.Discrete),
)
_RECURRENT = Need(
    "an algorithm that can train a recurrent network; for this one there is --frame_stack",
    lambda settings, _: settings.support.memory,
)
_TRIALS = Need(
    "an algorithm that can meta-learn",
    lambda settings, _: settings.support.memory and settings.support.meta,
)
_SHARED = Need("--share_parameters or --self_play", lambda settings, _: settings.share_parameters)
_STACKABLE = Need(
    "no Graph, and an environment other than Atari, which stacks its own",
    lambda _, task: not (task.stacks_frames or task.spec.observation.graphs),
)

# fmt: off


@dataclass(frozen=True)
class LayerSettings:
    """The network"""

    hidden_sizes: tuple[int, ...] = setting(
        (64, 64), "Widths of the dense layers.", low=1, high=16_384, main=True)
    activation: str = setting(
        "tanh", "Activation of the dense layers.", choices=("tanh", "relu", "elu", "silu"))
    layer_norm: bool = setting(
        False, "Normalise each dense layer before its activation.", needs=[_DENSE, _NO_BATCH_NORM])
    batch_norm: bool = setting(
        False, "Batch normalisation in the dense layers and the built-in image encoders.")
    encoder: str = setting(
        "auto", "What reads images; module:Name is a function from a shape to a Keras model, "
        "and 'custom' stands for one passed from Python.",
        choices=("auto", "nature", "small", "grid", "flat", "custom"), importable=True,
        needs=[PLAIN])
    graph_width: int = setting(
        32, "Features of each node in a Graph's encoder.", low=2, high=1024, needs=[GRAPH])
    graph_rounds: int = setting(
        3, "Its rounds of message passing, each of which reaches one edge further.",
        low=0, high=32, needs=[GRAPH])

    @property
    def has_own_encoder(self) -> bool:
        return self.encoder == "custom" or ":" in self.encoder


@dataclass(frozen=True)
class SpaceSettings:
    """Observations and actions"""

    read_as: dict[str, Any] = setting(
        {}, 'Read Box parts of the observation as a vector or an image, whatever their shapes '
        'suggest, as in "{prices: vector}". A lone Box is called observation.', needs=[PLAIN])
    frame_stack: int = setting(
        1, "How many of the latest observations the network sees.",
        low=1, high=64, needs=[PLAIN, _STACKABLE])
    normalize_observations: bool = setting(
        True, "Standardise Box observations by running statistics; images lose their mean.")
    standardize_pixels: bool = setting(
        False, "Also divide each pixel by its own spread, so that a small moving thing outweighs "
        "a large one that is often there.",
        needs=[IMAGES, flag("normalize_observations"), _CENTRED_PIXELS])
    preprocessing_version: int = setting(
        3, "The rules that rescale observations and rewards. A run keeps those that it began with.",
        low=1, high=3, recorded=True)
    allowed_actions: tuple[int, ...] = setting(
        (), "Use only these actions.", needs=[_ONE_CHOICE])


@dataclass(frozen=True)
class MemorySettings:
    """Memory and meta-learning"""

    memory: str = setting(
        "none", "What remembers earlier steps. 'lru' is a linear recurrence, and the quickest; "
        "'transformer' attends to them, and recalls the most.",
        choices=("none", *GATED_CELLS, "lru", "transformer"), needs=[_RECURRENT], main=True)
    memory_size: int = setting(64, "Units in the memory.", low=1, high=4096, needs=[_MEMORY])
    memory_window: int | None = setting(
        None, "The latest steps that a transformer attends to. Default: a whole trial, up to 256 "
        "steps, or up to 32 with a replay.", low=2, high=4096,
        needs=[choice("memory", "transformer")], unset="auto")
    memory_norm: bool = setting(
        False, "Normalise the memory's output.", needs=[_MEMORY, PLAIN], recorded=True)
    meta: bool = setting(
        False, "Meta-learn: also feed the network its last action, last reward and time. The "
        "presets then add memory.", needs=[_TRIALS, ONE_AGENT], main=True)
    meta_products: bool = setting(
        False, "Also feed the last action times its reward and, if the observation is a short "
        "vector, the last one's products with those.", needs=[flag("meta"), _MEMORY, PLAIN],
        recorded=True)
    meta_clock: int = setting(
        0, "Also feed the time as so many cosines of rising frequency, which set the parts of a "
        "trial apart.", low=0, high=256, needs=[flag("meta"), _MEMORY, PLAIN], recorded=True)
    meta_horizon: int | None = setting(
        None, "The steps of an episode over which the time input rises. Default: the time limit, "
        "else 1,000.", low=1, high=2**31 - 1, needs=[flag("meta")], unset="auto")
    episodes_per_trial: int = setting(
        1, "Episodes across which memory and returns run.", low=1, high=10**6,
        needs=[_MEMORY, _TRIALS, ONE_AGENT, ONLINE])


@dataclass(frozen=True)
class ActorSettings:
    """A policy beside a critic"""

    shared_network: bool | None = setting(
        None, "Actor and critic share all but their last layer. Default: only with images.",
        needs=[PLAIN], unset="auto")
    logit_scale: float = setting(
        1.0, "Multiplies the logits, which lets a small memory commit to a choice sooner.",
        above=0, high=1000, needs=[_CHOICES])
    pick_node: bool = setting(
        False, "Action k stands for node k of the observed Graph, and is scored from that node. "
        "Component k of a MultiDiscrete action chooses for node k.",
        needs=[_NODES])


@dataclass(frozen=True)
class TwinCriticSettings:
    """The critics of SAC and TD3"""

    critic_version: int = setting(
        2, "How they are normalised and trained. A run keeps the rules that it began with.",
        low=1, high=2, recorded=True)


@dataclass(frozen=True)
class GaussianSettings:
    """A Gaussian policy"""

    box_policy: str = setting(
        "gaussian", "'angular' is for Box actions that are directions: it gives unit vectors.",
        choices=("gaussian", "angular"), needs=[BOX_ACTIONS])
    initial_log_std: float = setting(
        0.0, "Log of the first standard deviation of Box actions; 0 is half their range.",
        low=-10, high=5, needs=[BOX_ACTIONS])


@dataclass(frozen=True)
class SharingSettings:
    """Weights that arms or agents share"""

    network: str = setting(
        "plain", "'plain': encoder, dense layers, memory. 'armwise': one memory cell shared by "
        "all arms of a bandit. 'posterior': dense layers on each arm's posterior, which can split "
        "a batch of a built-in bandit, in at most num_steps decisions.",
        choices=("plain", "armwise", "posterior"))
    share_parameters: bool = setting(
        False, "Agents with the same spaces have one network between them.", needs=[_LIKE_AGENTS])
    agent_ids: bool = setting(
        False, "Tell a network that agents share which of them it acts for.", needs=[_SHARED])


# fmt: on


@dataclass(frozen=True)
class NetworkSettings(
    SharingSettings,
    GaussianSettings,
    TwinCriticSettings,
    ActorSettings,
    MemorySettings,
    SpaceSettings,
    LayerSettings,
):
    """All the groups: what a saved policy records of its network."""
