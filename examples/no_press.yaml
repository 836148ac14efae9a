# Its network is that of the clone that --init_from names.
algo: ppo
env_name: examples.no_press:NoPress
self_play: true
max_nodes: 75
max_edges: 206
gamma: 1
gae_lambda: 0.9
max_timesteps: 9_600
num_processes: 16
num_steps: 10
num_epochs: 2
num_minibatches: 8
learning_rate: 3e-3
entropy_coef: 0.1  # a clone of a script hardly ever tries another order
pool_size: 1  # the clone
pool_share: 0.1
eval_interval: 0
xla: true
