"""Times Rejax's PPO on the settings given as JSON, under this project's names."""

import json
import sys
import time

import jax
from rejax import PPO

settings = json.loads(sys.argv[1])
steps = settings["max_timesteps"]
algorithm = PPO.create(
    env=settings["env_name"],
    num_envs=settings["num_processes"],
    num_steps=settings["num_steps"],
    num_epochs=settings["num_epochs"],
    num_minibatches=settings["num_minibatches"],
    agent_kwargs={"activation": "tanh", "hidden_layer_sizes": tuple(settings["hidden_sizes"])},
    total_timesteps=steps,
    eval_freq=steps,
    skip_initial_evaluation=True,
).replace(eval_callback=lambda *_: ())
key, started = jax.random.PRNGKey(0), time.perf_counter()
train = algorithm.train
if seeds := settings.get("seeds"):
    key, train, steps = jax.random.split(key, seeds), jax.vmap(train), steps * seeds
train = jax.jit(train).lower(key).compile()
compiled = time.perf_counter()
jax.block_until_ready(train(key))
speed = steps / (time.perf_counter() - compiled)
print(json.dumps({"steps_per_second": speed, "compile_seconds": compiled - started}))
