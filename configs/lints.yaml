# lints in an environment. `python main.py --algo=lints --helpfull` explains each key.
max_timesteps: 10_000
num_processes: 10
num_steps: 1
env_backend: gymnasium
