from tf_agents_lite.logs.table import as_table

__all__ = ["as_table"]
