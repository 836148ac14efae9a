# The first automatic preset whose `envs` (id patterns or families) and `up_to` fit is used.
# With `whole_tasks`, a rollout is one task and gamma is 1 - 1 / its steps.

- name: cartpole
  envs: [CartPole-v*]
  settings: {max_timesteps: 1e6}
- name: bandit
  envs: [bandit, meta_mdp]
  whole_tasks: true
  settings:
    max_timesteps: 1e7
    num_processes: 64
    network: armwise
    hidden_sizes: [16]
    memory: lstm
    memory_size: 8
    meta: true
    logit_scale: 10
    learning_signal: regret
    learning_rate: 0.03
    entropy_schedule: linear
    eval_episodes: 500
