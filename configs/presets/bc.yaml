# The first automatic preset whose `envs` (id patterns or families) fit is used.

- name: lunarlander  # with PPO's discount there, so that the critic carries over
  envs: [LunarLander-v*]
  settings: {gamma: 0.999}
- name: atari
  envs: [atari]
  settings:
    {screen_size: 64, encoder: small, hidden_sizes: [], learning_rate: 1e-3, normalize_rewards: false,
     clip_rewards: true, eval_episodes: 4}
- name: images
  envs: [images]
  settings: {hidden_sizes: [128], activation: relu, learning_rate: 1e-3}
