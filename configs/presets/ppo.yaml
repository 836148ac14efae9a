# The first automatic preset whose `envs` (id patterns or families) and `up_to` fit is used.
# With `whole_tasks`, a rollout is one task and gamma is 1 - 1 / its steps, up to `most_steps`.

# `meta` is any environment under --meta, unless it shows images or has a meta preset of its own.
# algorithms/meta_rule.py then fits it to the task and the budget.
- name: meta
  envs: [meta]
  settings:
    num_processes: 64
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
  settings: &control {max_timesteps: 300_000, num_processes: 32, num_steps: 64, num_minibatches: 8}
- name: acrobot
  envs: [Acrobot-v*]
  base: *control
  settings: {max_timesteps: 500_000}
- name: mountaincar
  envs: [MountainCar-v*]
  base: *control
  settings: {max_timesteps: 1e6}
- name: mountaincar_continuous
  envs: [MountainCarContinuous-v*]
  base: *control
  settings: {max_timesteps: 500_000, initial_log_std: 0.5}
- name: pendulum
  envs: [Pendulum-v*]
  base: *control
  settings: {max_timesteps: 1e6, gamma: 0.95}
- name: cartpole_memory
  envs: [CartPoleNoVelocity-v*]
  settings:
    {max_timesteps: 600_000, num_processes: 64, num_steps: 32, memory: lstm, memory_size: 32,
     hidden_sizes: [32], learning_rate: 3e-3}
- name: lunarlander
  envs: [LunarLander-v*]
  settings:
    {max_timesteps: 1e6, num_processes: 16, num_steps: 256, num_epochs: 8, num_minibatches: 16,
     gamma: 0.999, gae_lambda: 0.98}

- name: informative
  envs: [InformativeBandit-v0]
  whole_tasks: true
  settings:
    max_timesteps: 2e6
    num_processes: 256
    num_epochs: 2
    num_minibatches: 2
    hidden_sizes: [64]
    activation: relu
    shared_network: true
    memory: lstm
    memory_size: 32
    meta: true
    logit_scale: 3
    gamma: 1
    gae_lambda: 0.8
    learning_rate: 0.01
    critic_learning_rate: null
    entropy_coef: 0.5
    entropy_schedule: linear
    eval_episodes: 500
- name: posterior
  envs: [known prior]
  up_to: {arms: 10}
  whole_tasks: true
  most_steps: 64
  settings: &posterior
    max_timesteps: 2e6
    num_processes: 128
    network: posterior
    hidden_sizes: [32, 32]  # as the shipped policy, from which it starts
    activation: tanh
    meta: true
    learning_signal: regret
    gamma: 1
    critic_learning_rate: null
    gae_lambda: 1
    num_epochs: 1
    num_minibatches: 2
    learning_rate: 2e-3
    entropy_coef: 0
    eval_episodes: 500
- name: posterior
  envs: [known prior]
  up_to: {arms: 25}
  whole_tasks: true
  most_steps: 64
  base: *posterior
  settings: {max_timesteps: 1.5e6}
- name: posterior
  envs: [known prior]
  whole_tasks: true
  most_steps: 64
  base: *posterior
  settings: {max_timesteps: 1e6, num_processes: 64}
- name: bandit
  envs: [bandit]
  up_to: {steps: 30}
  whole_tasks: true
  settings: &bandit
    max_timesteps: 2e6
    num_processes: 128
    num_epochs: 2
    num_minibatches: 2
    network: armwise
    hidden_sizes: [16]
    memory: lstm
    memory_size: 8
    meta: true
    logit_scale: 10
    learning_signal: regret
    gae_lambda: 1
    learning_rate: 0.02
    critic_learning_rate: null
    entropy_coef: 0.005
    entropy_schedule: linear
    eval_episodes: 500
- name: bandit
  envs: [bandit]
  up_to: {steps: 200, arms: 20}
  whole_tasks: true
  base: *bandit
  settings: {max_timesteps: 7e6, num_processes: 64}
- name: bandit
  envs: [bandit]
  up_to: {steps: 200}
  whole_tasks: true
  base: *bandit
  settings: {max_timesteps: 3e6, num_processes: 64, entropy_coef: 0.003, eval_episodes: 200}
- name: bandit
  envs: [bandit]
  up_to: {arms: 20}
  whole_tasks: true
  base: *bandit
  settings:
    {max_timesteps: 1.2e7, num_processes: 32, learning_rate: 0.01, entropy_coef: 0.015, eval_episodes: 200}
- name: bandit
  envs: [bandit]
  whole_tasks: true
  base: *bandit
  settings: {max_timesteps: 4e6, num_processes: 32, entropy_coef: 0.003, eval_episodes: 100}
- name: twostep
  envs: [TwoStep-v0]
  whole_tasks: true
  base: *bandit
  settings:
    {network: plain, hidden_sizes: [], shared_network: true, memory_size: 48, logit_scale: 3,
     gamma: 0.9, learning_rate: 0.01, entropy_coef: 0.05}
- name: mdp
  envs: [RandomMDP-v0]
  whole_tasks: true
  base: *bandit
  settings: {max_timesteps: 1.2e6, num_processes: 64, gae_lambda: 0.5, eval_episodes: 100}

- name: doom
  envs: [DoomMyWayHome-v0]
  settings:
    {max_timesteps: 200_000, num_epochs: 3, num_minibatches: 8, frame_stack: 3, hidden_sizes: [],
     critic_learning_rate: null, icm_forward_weight: 0.5, eval_episodes: 4}

- name: atari
  envs: [atari]
  settings: &atari
    max_timesteps: 540_000
    num_processes: 32
    num_steps: 64
    num_epochs: 3
    num_minibatches: 8
    gamma: 0.98
    gae_lambda: 0.98
    entropy_coef: 0.025  # with less, some seeds settle into long rallies
    learning_rate_schedule: cooldown  # rare states, such as a serve after a loss, are learned late
    standardize_pixels: true
    screen_size: 64
    encoder: small
    hidden_sizes: []
    critic_learning_rate: null
    normalize_rewards: false
    clip_rewards: true
    end_on_life_loss: true
    eval_episodes: 4
- name: paper  # the Nature network, with the RL Baselines3 Zoo's settings
  envs: [atari]
  automatic: false
  base: *atari
  settings:
    {max_timesteps: 1e7, num_processes: 8, num_steps: 128, num_epochs: 4, num_minibatches: 4,
     gamma: 0.99, gae_lambda: 0.95, screen_size: 84, encoder: nature, normalize_observations: false,
     learning_rate: 2.5e-4, learning_rate_schedule: linear, clip_range: 0.1, clip_schedule: linear,
     entropy_coef: 0.01}
- name: football
  envs: [football]
  settings:
    {env_kwargs: {vector: true, shaping: true}, max_timesteps: 300_000, num_processes: 8,
     num_steps: 128, num_epochs: 10, num_minibatches: 4, gamma: 0.98, gae_lambda: 0.9,
     entropy_coef: 0.003, eval_episodes: 8, resume_replay_steps: 0}
- name: minigrid
  envs: [minigrid]
  settings:
    {max_timesteps: 100_000, num_processes: 16, hidden_sizes: [64], critic_learning_rate: null,
     num_minibatches: 8, normalize_rewards: false}
- name: tictactoe
  envs: [classic/tictactoe-v3]
  settings: &boards
    max_timesteps: 600_000
    num_processes: 128
    num_steps: 32
    num_epochs: 3
    num_minibatches: 6
    encoder: flat  # learns as much from a step as convolutions do, in a third of the time
    hidden_sizes: [128, 128]
    activation: relu
    gamma: 0.97
    gae_lambda: 0.8
    learning_rate: 3e-3
    critic_learning_rate: null
    entropy_coef: 0.25  # it must keep meeting the positions that its best play avoids
    eval_episodes: 100
- name: connect_four
  envs: [classic/connect_four-v3]
  base: *boards
  settings:
    {max_timesteps: 8e6, num_processes: 256, num_epochs: 2, num_minibatches: 8,
     hidden_sizes: [256, 128], layer_norm: true, shared_network: true, learning_rate: 2e-3}
- name: games  # turns are taken, or --self_play
  envs: [games]
  up_to: {numbers: 200}
  settings: *boards
- name: games
  envs: [games]
  base: *boards
  settings:
    {max_timesteps: 700_000, num_processes: 64, num_steps: 48, encoder: auto, entropy_coef: 0.05,
     entropy_schedule: linear}
- name: images
  envs: [images]
  settings: {hidden_sizes: [128], activation: relu, learning_rate: 5e-4, critic_learning_rate: null}
- name: mujoco
  envs: [mujoco]
  settings:
    {num_steps: 256, num_epochs: 10, num_minibatches: 32, gamma: 0.995, learning_rate: 3e-4,
     critic_learning_rate: null, entropy_coef: 0, initial_log_std: -0.5}
- name: continuous
  envs: [continuous]
  settings:
    {num_steps: 256, num_epochs: 10, num_minibatches: 16, learning_rate: 5e-4,
     critic_learning_rate: 1e-3, entropy_coef: 0, initial_log_std: -0.5}
- name: memory  # many short sequences, since each step through time costs the same for 2 as for 8
  envs: [memory]
  settings:
    {num_processes: 32, num_steps: 32, num_epochs: 3, hidden_sizes: [64], activation: relu,
     layer_norm: true, shared_network: true, memory_norm: true, gae_lambda: 0.8, learning_rate: 4e-3,
     critic_learning_rate: null}
