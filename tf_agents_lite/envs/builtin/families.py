from tf_agents_lite.envs.families import ADAPTATION, BANDITS

__all__ = ["ADAPTATION", "BANDITS"]
