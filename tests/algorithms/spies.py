from typing import ClassVar

from tf_agents_lite.algorithms.a2c import A2C
from tf_agents_lite.algorithms.a2c.agent import A2CAgent


class Spy(A2CAgent):
    """Keeps what the library hands an agent. It must run eagerly."""

    settings_class = A2C
    rollouts: ClassVar[list] = []
    batches: ClassVar[list] = []
    log_ratios: ClassVar[list] = []

    def prepare(self, rollout):
        batch = super().prepare(rollout)
        Spy.rollouts.append(rollout)
        Spy.batches.append(batch)
        Spy.log_ratios.append((self.evaluate_actions(batch)[1] - batch.log_prob).numpy())
        return batch
