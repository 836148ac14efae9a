from tf_agents_lite.envs.backends import open_group as local_group

__all__ = ["local_group"]
