# Behaviour cloning. Its steps are rows read from the demonstrations, which come round again.
max_timesteps: 500_000
num_processes: 64
num_steps: 32
num_minibatches: 16
learning_rate: 3e-3
