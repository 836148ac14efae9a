# The first automatic preset whose `envs` (id patterns or families) and `up_to` fit is used.
# With `whole_tasks`, a rollout is one task and gamma is 1 - 1 / its steps, up to `most_steps`.

- name: cartpole
  envs: [CartPole-v*]
  settings: {max_timesteps: 1e6}
- name: posterior
  envs: [known prior]
  up_to: {arms: 10}
  whole_tasks: true
  most_steps: 64
  settings: &posterior
    max_timesteps: 5e6
    num_processes: 128
    network: posterior
    hidden_sizes: [32, 32]  # as the shipped policy, from which it starts
    activation: tanh
    meta: true
    learning_signal: regret
    gamma: 1
    learning_rate: 4e-3
    entropy_coef: 0
    eval_episodes: 500
- name: posterior
  envs: [known prior]
  up_to: {arms: 25}
  whole_tasks: true
  most_steps: 64
  base: *posterior
  settings: {max_timesteps: 3e6}
- name: posterior
  envs: [known prior]
  whole_tasks: true
  most_steps: 64
  base: *posterior
  settings: {max_timesteps: 2e6, num_processes: 64}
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
