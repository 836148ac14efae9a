# The first automatic preset whose `envs` (id patterns or families) and `up_to` fit is used.
# With `whole_tasks`, a rollout is one task and gamma is 1 - 1 / its steps, up to `most_steps`.

# `meta` is any environment under --meta, unless it shows images or has a meta preset of its own.
# algorithms/meta_rule.py then fits it to the task and the budget.
- name: meta
  envs: [meta]
  settings:
    num_processes: 16
    optimizer: adam
    normalize_advantages: true
    hidden_sizes: [64]
    activation: relu
    layer_norm: true
    shared_network: true
    memory_norm: true
    meta: true
    gae_lambda: 0.8
    learning_rate: 3e-3
    critic_learning_rate: null
    entropy_coef: 0.03
    entropy_schedule: linear

- name: cartpole
  envs: [CartPole-v*]
  settings: {max_timesteps: 200_000}
- name: acrobot
  envs: [Acrobot-v*]
  settings: {max_timesteps: 1e6}
- name: mountaincar
  envs: [MountainCar-v*]
  settings: {max_timesteps: 3e6}
- name: pendulum
  envs: [Pendulum-v*]
  settings: {max_timesteps: 2e6, gamma: 0.95, gae_lambda: 0.9, entropy_coef: 0}

- name: informative
  envs: [InformativeBandit-v0]
  whole_tasks: true
  settings:
    max_timesteps: 3e6
    num_processes: 128
    hidden_sizes: [64]
    activation: relu
    shared_network: true
    memory: lstm
    memory_size: 32
    meta: true
    logit_scale: 3
    gamma: 1
    gae_lambda: 0.8
    optimizer: adam
    learning_rate: 0.01
    critic_learning_rate: null
    entropy_coef: 0.5
    entropy_schedule: linear
    normalize_advantages: true
    eval_episodes: 500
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
    critic_learning_rate: null
    gae_lambda: 1
    optimizer: adam
    normalize_advantages: true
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
  envs: [bandit]
  up_to: {steps: 30}
  whole_tasks: true
  settings: &bandit
    max_timesteps: 2e6
    num_processes: 64
    network: armwise
    hidden_sizes: [16]
    memory: lstm
    memory_size: 8
    meta: true
    logit_scale: 10
    learning_signal: regret
    gae_lambda: 1
    optimizer: adam
    learning_rate: 0.03
    critic_learning_rate: null
    entropy_coef: 0.01
    entropy_schedule: linear
    normalize_advantages: true
    eval_episodes: 500
- name: bandit
  envs: [bandit]
  up_to: {steps: 200, arms: 20}
  whole_tasks: true
  base: *bandit
  settings: {max_timesteps: 8e6}
- name: bandit
  envs: [bandit]
  up_to: {steps: 200}
  whole_tasks: true
  base: *bandit
  settings: {max_timesteps: 7e6, num_processes: 32, entropy_coef: 0.003, eval_episodes: 200}
- name: bandit
  envs: [bandit]
  up_to: {arms: 20}
  whole_tasks: true
  base: *bandit
  settings:
    {max_timesteps: 2.4e7, num_processes: 32, learning_rate: 0.01, entropy_coef: 0.015, eval_episodes: 200}
- name: bandit
  envs: [bandit]
  whole_tasks: true
  base: *bandit
  settings:
    {max_timesteps: 6e6, num_processes: 16, learning_rate: 0.02, entropy_coef: 0.003, eval_episodes: 100}
- name: twostep
  envs: [TwoStep-v0]
  whole_tasks: true
  base: *bandit
  settings:
    {max_timesteps: 2e6, network: plain, hidden_sizes: [], shared_network: true, memory_size: 48,
     logit_scale: 3, gamma: 0.9, learning_rate: 0.01, entropy_coef: 0.05}
- name: mdp
  envs: [RandomMDP-v0]
  whole_tasks: true
  base: *bandit
  settings:
    {max_timesteps: 1.6e6, num_processes: 32, gae_lambda: 0.5, learning_rate: 0.02, eval_episodes: 100}
- name: paper  # Wang et al. 2016: 20,000 tasks of 100 pulls, one task an update
  envs: [bandit, meta_mdp]
  automatic: false
  whole_tasks: true
  settings:
    max_timesteps: 2e6
    num_processes: 1
    hidden_sizes: []
    shared_network: true
    memory: lstm
    memory_size: 48
    meta: true
    gamma: 0.8
    gae_lambda: 1
    learning_rate: 1e-3
    critic_learning_rate: null
    learning_rate_schedule: constant
    max_grad_norm: 50
    value_loss_coef: 0.05
    entropy_coef: 0.05
    entropy_schedule: linear
    normalize_rewards: false
    eval_episodes: 300

- name: doom
  envs: [DoomMyWayHome-v0]
  settings:
    {max_timesteps: 300_000, num_processes: 8, num_steps: 20, frame_stack: 3, hidden_sizes: [],
     optimizer: adam, learning_rate: 5e-4, critic_learning_rate: null, eval_episodes: 4}
- name: atari
  envs: [atari]
  settings: &atari
    max_timesteps: 1.2e6
    num_processes: 16
    num_steps: 10
    screen_size: 64
    encoder: small
    hidden_sizes: []
    optimizer: adam
    learning_rate: 1e-3
    critic_learning_rate: null
    normalize_advantages: true
    normalize_rewards: false
    clip_rewards: true
    end_on_life_loss: true
    eval_episodes: 4
- name: paper  # the Nature network, with the RL Baselines3 Zoo's settings
  envs: [atari]
  automatic: false
  base: *atari
  settings:
    {max_timesteps: 1e7, num_steps: 5, screen_size: 84, encoder: nature, gae_lambda: 1,
     value_loss_coef: 0.25, normalize_advantages: false, normalize_observations: false,
     optimizer: rmsprop, learning_rate: 7e-4, learning_rate_schedule: constant}
- name: images
  envs: [images]
  settings: {hidden_sizes: [128], activation: relu, learning_rate: 7e-4, critic_learning_rate: null}
- name: continuous
  envs: [continuous]
  settings: {entropy_coef: 0.001}
