# The first automatic preset whose `envs` (id patterns or families) fit is used.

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
