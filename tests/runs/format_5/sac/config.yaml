# The settings of a tf_agents_lite run.
algo: sac                                # given
preset: none                             # the environment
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
xla: null
threads: null
profile: false
debug: true                              # given
hidden_sizes: [4]                        # given
activation: relu                         # configs/sac.yaml
layer_norm: true                         # configs/sac.yaml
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
memory_size: 2                           # given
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
learning_rate: 0.02                      # given
learning_rate_schedule: linear
schedule_kwargs: {}
optimizer: adam
optimizer_kwargs: {}
weight_decay: null
max_grad_norm: null                      # configs/sac.yaml
init_from: null
checkpoint: final
skill: null
batch_size: 8                            # given
replay_ratio: 0.25                       # given
replay_size: 64                          # given
warmup_steps: 8                          # given
save_replay: true
n_step: 3                                # the budget
burn_in: 2                               # given
prioritized_replay: false
priority_alpha: 0.6
priority_beta: 0.4
demonstrations: null
her: false
her_strategy: future
her_share: 0.8
shared_network: false                    # the environment
logit_scale: 1.0
pick_node: false
critic_version: 2
tau: 0.03
policy_delay: 3
critic_learning_rate: null
intrinsic: none
num_skills: 8
initial_temperature: 0.01
learn_temperature: true
target_entropy: -1.0
initial_target_entropy: 0.2
seek_termination: false
