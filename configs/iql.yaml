# IQL. Its steps are rows drawn from the log, and a small log gets fewer.
max_timesteps: 2_000_000
num_steps: 1
hidden_sizes: [128, 128]
activation: relu
layer_norm: true
learning_rate: 2e-3
max_grad_norm: none
validation_share: 0.2
