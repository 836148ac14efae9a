# `meta` is any environment under --meta, unless it shows images.
# experiment/meta_rule.py then fits it to the task and the budget.
- name: meta
  envs: [meta]
  settings: {meta: true, memory: lstm, memory_norm: true, meta_products: true}
