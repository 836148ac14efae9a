# SAC where no preset applies. `python main.py --algo=sac --helpfull` explains each key.
max_timesteps: 100_000
num_processes: 4
num_steps: 8
hidden_sizes: [128, 128, 128]
activation: relu
layer_norm: true
batch_size: 128
n_step: 1
replay_ratio: 1
learning_rate: 1e-3
max_grad_norm: none
