from tf_agents_lite.logs.labels import column_key, label

__all__ = ["column_key", "label"]
