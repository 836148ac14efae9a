# PPO where no preset applies. `python main.py --algo=ppo --helpfull` explains each key.
num_processes: 8
num_steps: 128
num_epochs: 4
num_minibatches: 4
learning_rate: 1e-3
critic_learning_rate: 3e-3
entropy_coef: 0.01
