# The first automatic preset whose `envs` (id patterns or families) fit is used.

# `meta` is any environment under --meta, unless it shows images.
# algorithms/meta_rule.py then fits it to the task and the budget.
- name: meta
  envs: [meta]
  settings: {meta: true, memory: lru, memory_norm: true, meta_products: true}

- name: cartpole
  envs: [CartPole-v*]
  settings:
    {max_timesteps: 100_000, hidden_sizes: [64, 64], n_step: 10, target_interval: 2000, td_loss: squared}
- name: acrobot
  envs: [Acrobot-v*]
  settings: {max_timesteps: 100_000}
- name: mountaincar
  envs: [MountainCar-v*]
  settings:
    {max_timesteps: 400_000, gamma: 0.98, learning_rate: 3e-3, dueling: false, target_interval: 2000,
     exploration_fraction: 0.02, epsilon_end: 0.02}
- name: lunarlander
  envs: [LunarLander-v*]
  settings:
    {max_timesteps: 400_000, num_processes: 16, gamma: 0.995, replay_size: 400_000, td_loss: squared,
     epsilon_end: 0.02, normalize_rewards: false}

- name: atari
  envs: [atari]
  settings:
    max_timesteps: 600_000
    num_processes: 16
    num_steps: 8
    screen_size: 64
    encoder: small
    hidden_sizes: []
    learning_rate: 5e-4
    batch_size: 64
    replay_ratio: 0.0625
    warmup_steps: 10_000
    target_interval: 2000
    epsilon_end: 0.01
    exploration_fraction: 0.1
    clip_rewards: true
    end_on_life_loss: true
    eval_episodes: 4
