algo: dqn
env_name: examples.bit_flipping:BitFlipping-v0
max_timesteps: 60_000
gamma: 0.9
hidden_sizes: [256]
batch_size: 128
learning_rate: 3e-3
n_step: 1
