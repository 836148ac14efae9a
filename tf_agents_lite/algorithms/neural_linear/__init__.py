"""Thompson sampling with a Bayesian linear head on a Keras encoder (Riquelme et al. 2018)."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from tf_agents_lite.algorithms.contextual import ContextualBandit
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import InputError


@dataclass(frozen=True)
class NeuralLinear(ContextualBandit):
    """NeuralLinear"""

    rule = "neural_linear"
    own_defaults = ContextualBandit.own_defaults | {
        "encoder": "auto",
        "hidden_sizes": (64, 32),
        "activation": "relu",
    }

    def resolve_defaults(self, env_def: EnvDefinition, chosen: Container[str]) -> dict[str, Any]:
        values = super().resolve_defaults(env_def, chosen)
        if self.has_own_encoder and "hidden_sizes" not in chosen:
            values["hidden_sizes"] = ()
        if self.has_own_encoder == bool(values["hidden_sizes"]):
            raise InputError("neural_linear needs either hidden_sizes or an encoder of your own.")
        return values
