# The settings of a tf_agents_lite run.
algo: bc                                 # given
preset: none                             # given
seed: 0
max_timesteps: 16                        # given
max_episodes: null
max_seconds: null
target_return: null
logs_dir: logs
log_interval: null
log_info: []
save_interval: null
keep_checkpoints: 3
curves_format: png
eval_interval: 0                         # given
eval_episodes: 10
eval_clips: none
quiet: true                              # given
env_name: null
env_kwargs: {}
env_backend: gymnasium                   # the environment
max_episode_steps: null
test_env: null
test_env_kwargs: {}
num_processes: 2                         # given
num_steps: 4                             # given
num_workers: 1                           # the environment
env_timeout: 300.0
resume_replay_steps: 10000
screen_size: 84
max_nodes: null
max_edges: null
device: auto
num_devices: 1
sync_timeout: 120.0
xla: false                               # given
threads: null
profile: false
debug: true                              # given
hidden_sizes: [8]                        # given
activation: tanh
layer_norm: false
batch_norm: false
encoder: auto
graph_width: 32
graph_rounds: 3
read_as: {}
frame_stack: 1
normalize_observations: true
standardize_pixels: false
preprocessing_version: 3
allowed_actions: []
memory: gru                              # given
memory_size: 4                           # given
memory_norm: false
meta: false
meta_products: false
meta_clock: 0
meta_horizon: null
episodes_per_trial: 1
gamma: 0.99
normalize_rewards: true
clip_rewards: false
end_on_life_loss: false
learning_rate: 0.03                      # given
learning_rate_schedule: linear
schedule_kwargs: {}
optimizer: adam
optimizer_kwargs: {}
weight_decay: null
max_grad_norm: 0.5
init_from: null
checkpoint: final
skill: null
shared_network: false                    # the environment
logit_scale: 1.0
pick_node: false
box_policy: gaussian
initial_log_std: 0.0
network: plain
share_parameters: false
agent_ids: false
critic_learning_rate: null               # other settings
entropy_coef: 0.0
entropy_schedule: constant
value_loss_coef: 0.5
normalize_advantages: true
learning_signal: reward
progressive_from: null
num_minibatches: 1                       # given
demonstrations: shown.npz                # given
validation_share: 0.1
