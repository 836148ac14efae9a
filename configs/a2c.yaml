# A2C where no preset applies. `python main.py --algo=a2c --helpfull` explains each key.
num_processes: 16
num_steps: 16
optimizer: rmsprop
learning_rate: 1e-3
critic_learning_rate: 3e-3
entropy_coef: 0.01
normalize_advantages: false
