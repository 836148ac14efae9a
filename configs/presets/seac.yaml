# The first automatic preset whose `envs` (id patterns or families) and `up_to` fit is used.

- name: foraging
  envs: [lbforaging]
  settings:
    {max_timesteps: 600_000, num_processes: 32, num_steps: 8, hidden_sizes: [128, 128],
     activation: relu, gamma: 0.9, learning_rate: 2e-3, entropy_schedule: linear}
