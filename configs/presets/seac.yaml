# The first automatic preset whose `envs` (id patterns or families) and `up_to` fit is used.

- name: foraging
  envs: [lbforaging]
  settings: {max_timesteps: 1e6}
