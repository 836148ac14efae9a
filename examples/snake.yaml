algo: ppo
env_name: examples.snake:Snake-v0
max_timesteps: 2e6
num_processes: 128
num_steps: 32
num_minibatches: 8
gamma: 0.97
