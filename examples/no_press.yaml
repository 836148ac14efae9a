# Its network is that of the clone that --init_from names.
algo: ppo
env_name: examples.no_press:NoPress
self_play: true
max_nodes: 75
max_edges: 206
gamma: 1
max_timesteps: 4_800
num_processes: 16
num_steps: 10
num_epochs: 2
num_minibatches: 8
learning_rate: 1e-3
entropy_coef: 0.003
pool_share: 0.2
eval_interval: 0
