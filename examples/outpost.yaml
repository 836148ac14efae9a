algo: ppo
env_name: examples.outpost:Outpost-v0
hidden_sizes: [128, 128]
max_timesteps: 500_000
num_processes: 32
num_steps: 32
num_epochs: 6
learning_rate: 2e-3
gamma: 0.9
