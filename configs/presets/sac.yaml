# `meta` is any environment under --meta, unless it shows images.
# algorithms/meta_rule.py then fits it to the task and the budget.
- name: meta
  envs: [meta]
  settings: {meta: true, memory: lru, memory_norm: true, meta_products: true, replay_ratio: 0.5}
- name: football
  envs: [football]
  settings:
    env_kwargs: {vector: true, shaping: true, frameskip: 4}
    max_timesteps: 30_000
    gamma: 0.95
    resume_replay_steps: 0  # the engine cannot be put back to an episode's start
