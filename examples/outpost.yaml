algo: ppo
env_name: examples.outpost:Outpost-v0
max_timesteps: 300_000
num_processes: 32
num_steps: 32
learning_rate: 2e-3
gamma: 0.8
