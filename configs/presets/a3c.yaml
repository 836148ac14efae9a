# The first automatic preset whose `envs` (id patterns or families) fit is used.

- name: cartpole
  envs: [CartPole-v*]
  settings: {max_timesteps: 600_000}
- name: atari
  envs: [atari]
  settings:
    max_timesteps: 1.2e6
    num_steps: 10
    screen_size: 64
    encoder: small
    hidden_sizes: []
    optimizer: adam
    critic_learning_rate: null
    normalize_advantages: true
    normalize_rewards: false
    clip_rewards: true
    end_on_life_loss: true
    eval_episodes: 4
- name: images
  envs: [images]
  settings: {hidden_sizes: [128], activation: relu, learning_rate: 7e-4, critic_learning_rate: null}
- name: continuous
  envs: [continuous]
  settings: {entropy_coef: 0.001}
