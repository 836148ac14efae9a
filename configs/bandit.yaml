# Meta-trains the policy that `tal.Bandit` follows by default:
#   python main.py --config=configs/bandit.yaml --save_dir=logs/bandit
# configs/bandit.npz is that run as a file: tal.Bandit("logs/bandit", arms=2).save(path)
algo: a2c
env_name: CampaignBandit-v0
env_kwargs: {arms: 24, tail_cost: 7}
preset: none
seed: 0
max_timesteps: 4e6
num_processes: 256
num_steps: 32
network: posterior
hidden_sizes: [32, 32]
activation: tanh
meta: true
learning_signal: regret
normalize_rewards: false
normalize_advantages: true
gamma: 1
gae_lambda: 0.9
max_grad_norm: 20
optimizer: adam
learning_rate: 2e-3
critic_learning_rate: 5e-3
learning_rate_schedule: linear
entropy_coef: 0
eval_interval: 0
