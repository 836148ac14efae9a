"""d3rlpy's IQL or ReBRAC on one of offline.py's logs: `python run_d3rlpy.py ALGO LOG SEED`.

The settings are the papers', with standardised observations. For the short budget, IQL's rates and
both target rates are raised, and ReBRAC takes IQL's batch size.
"""

import json
import sys
import time
from pathlib import Path

import d3rlpy
import gymnasium as gym
import numpy as np
import pandas as pd
import torch

STEPS, EPISODES = 10_000, 10
# Its paper's penalties, from 0.001, suit a million steps. In so few they scored below random play.
REBRAC_PENALTIES = {"actor_beta": 0.1, "critic_beta": 0.01}


def config_of(algo: str) -> d3rlpy.base.LearnableConfig:
    shared = {
        "observation_scaler": d3rlpy.preprocessing.StandardObservationScaler(),
        "actor_learning_rate": 1e-3,
        "critic_learning_rate": 1e-3,
        "batch_size": 256,
        "tau": 0.01,
    }
    if algo == "iql":
        decay = d3rlpy.optimizers.CosineAnnealingLRFactory(T_max=STEPS)
        return d3rlpy.algos.IQLConfig(
            actor_optim_factory=d3rlpy.optimizers.AdamFactory(lr_scheduler_factory=decay),
            reward_scaler=d3rlpy.preprocessing.ReturnBasedRewardScaler(multiplier=1000.0),
            **shared,
        )
    return d3rlpy.algos.ReBRACConfig(
        actor_encoder_factory=d3rlpy.models.VectorEncoderFactory([256] * 3),
        critic_encoder_factory=d3rlpy.models.VectorEncoderFactory([256] * 3, use_layer_norm=True),
        **REBRAC_PENALTIES,
        **shared,
    )


def main(algo: str, path: Path, seed: int) -> None:
    torch.set_num_threads(1)
    d3rlpy.seed(seed)
    log = pd.read_parquet(path)
    is_last = log.episode != log.episode.shift(-1)
    parts = log.filter(regex=r"^x\d"), log.filter(regex=r"^a\d"), log.reward, log.terminated
    dataset = d3rlpy.dataset.MDPDataset(
        *(part.to_numpy(np.float32) for part in (*parts, is_last & ~log.terminated))
    )
    learner = config_of(algo).create()
    quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
    learner.fit(dataset, STEPS, STEPS, **quiet)
    seconds = time.process_time()

    envs = gym.make_vec(path.stem.rpartition("-")[0], EPISODES, "sync")
    observations, _ = envs.reset(seed=10_000)
    returns, is_playing = np.zeros(EPISODES), np.ones(EPISODES, bool)
    while is_playing.any():
        actions = learner.predict(observations.astype(np.float32))
        observations, rewards, terminated, truncated, _ = envs.step(actions)
        returns += is_playing * rewards
        is_playing &= ~(terminated | truncated)
    print(json.dumps({"return": returns.mean(), "cpu_seconds": seconds}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
