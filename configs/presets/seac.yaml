# The first automatic preset whose `envs` (id patterns or families) and `up_to` fit is used.

- name: foraging
  envs: [lbforaging]
  settings:
    {max_timesteps: 1.5e6, num_processes: 32, num_steps: 8, hidden_sizes: [128, 128],
     activation: relu, gamma: 0.97, learning_rate: 2e-3, critic_learning_rate: null,
     entropy_coef: 0.02, entropy_schedule: linear}
- name: particles  # with a slow critic or a long horizon, the agents drift away for good
  envs: [mpe2.*]
  settings:
    {max_timesteps: 300_000, num_processes: 32, num_steps: 4, gamma: 0.8, gae_lambda: 0.8,
     learning_rate: 2e-3, critic_learning_rate: 1e-2, entropy_coef: 0.003}
