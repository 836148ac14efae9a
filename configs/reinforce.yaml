# REINFORCE where no preset applies. `python main.py --algo=reinforce --helpfull` explains each key.
num_processes: 8
num_steps: 1000  # replaced by the environment's time limit, where it has one
learning_rate: 3e-3
entropy_coef: 0.01
