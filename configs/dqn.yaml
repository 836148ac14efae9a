# DQN where no preset applies. `python main.py --algo=dqn --helpfull` explains each key.
max_timesteps: 300_000
num_processes: 8
num_steps: 8
hidden_sizes: [128, 128]
activation: relu
learning_rate: 1e-3
max_grad_norm: 10
