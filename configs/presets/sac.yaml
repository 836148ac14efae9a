# `meta` is any environment under --meta, unless it shows images.
# algorithms/meta_rule.py then fits it to the task and the budget.
- name: meta
  envs: [meta]
  settings: {meta: true, memory: lru, memory_norm: true, meta_products: true, replay_ratio: 0.5}
