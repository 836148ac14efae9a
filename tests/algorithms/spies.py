from typing import ClassVar

from tf_agents_lite.algorithms.a2c import A2C


class Spy(A2C):
    """Keeps what the library hands an agent. It must run eagerly."""

    rollouts: ClassVar[list] = []
    batches: ClassVar[list] = []
    log_ratios: ClassVar[list] = []

    def prepare(self, rollout):
        batch = super().prepare(rollout)
        Spy.rollouts.append(rollout)
        Spy.batches.append(batch)
        Spy.log_ratios.append((self.replay(batch)[1] - batch.log_prob).numpy())
        return batch
