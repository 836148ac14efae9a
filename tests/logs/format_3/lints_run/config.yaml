# The settings of a tf_agents_lite run.
algo: lints
exploration: null
min_probability: 0.0
encoder: auto
seed: 0
quiet: false
logs_dir: logs
logged_data: first.csv
action_column: price
reward_column: bought
propensity_column: null
feature_columns: []
