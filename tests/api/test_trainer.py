"""Training a piece at a time."""

import gc
import os
import signal
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest

import tf_agents_lite as tal
from tests.support import SMALL, Counter, episodes, interrupt_at, learner_state, scalars
from tf_agents_lite.api.keywords import as_keywords

WAYS = {
    "graph": {
        "env_name": "CartPole-v1",
        "algo": "ppo",
        "num_epochs": 1,
        "num_minibatches": 2,
        "max_episode_steps": 5,
    },
    "host": {"env": Counter, "memory": "gru", "memory_size": 4, "debug": True},
    "dqn": {"env": Counter, "algo": "dqn", "warmup_steps": 0, "batch_size": 4, "debug": True},
}


@pytest.fixture
def trainer(tmp_path):
    made = []

    def make(**values):
        folder = tmp_path / f"trainer{len(made)}"
        made.append(tal.Trainer(**SMALL | {"max_timesteps": 32, "save_dir": folder} | values))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.mark.parametrize("way", WAYS)
def test_pieces_with_an_evaluation_between_equal_one_run(way, train, trainer):
    settings = WAYS[way] | {"max_timesteps": 24}
    whole, pieces = train(**settings), trainer(**settings)
    before = pieces.policy.get_weights()
    pieces.learn(9)
    assert pieces.timesteps == 16 and pieces.run is None
    assert not all(map(np.array_equal, before, pieces.policy.get_weights()))
    assert pieces.evaluate(num_episodes=2)["mean_return"] > 0
    pieces.learn()
    assert learner_state(pieces.run.directory) == learner_state(whole.directory)
    assert episodes(pieces.directory) == episodes(whole.directory)


def test_an_interrupt_leaves_it_usable_and_closing_does_not(train, trainer):
    interrupts = [interrupt_at(3)]

    def once(progress):
        if progress.updates == 3 and interrupts:
            interrupts.pop()(progress)

    values = {"env": Counter, "log_interval": 1}
    pieces = trainer(**values, callbacks=[once])
    with pytest.raises(KeyboardInterrupt):
        pieces.learn()
    pieces.learn()
    assert pieces.run.summary["weights"] == train(**values, max_timesteps=32).summary["weights"]
    pieces.close()
    with pytest.raises(tal.InputError, match=r"closed.*resume=True"):
        pieces.learn(8)


@pytest.mark.parametrize("workers", [1, 2])
def test_envs_reach_every_copy_and_evaluation_has_its_own(workers, trainer):
    pieces = trainer(env=Counter, num_workers=workers)
    pieces.envs.set_attr("reward", [2.0, 5.0])
    assert pieces.envs.get_attr("reward") == (2, 5) and pieces.envs.call("render_mode") == (
        None,
        None,
    )
    pieces.learn(8)
    assert {row["return"] for row in episodes(pieces.directory)} == {6, 15}
    assert pieces.evaluate(num_episodes=2)["mean_return"] == 3
    pieces.eval_envs.set_attr("reward", 10.0)
    assert pieces.evaluate(num_episodes=2)["mean_return"] == 30
    with pytest.raises((AttributeError, tal.InputError, tal.RunError), match="levle"):
        pieces.envs.get_attr("levle")
    pieces.learn(8)


def test_evaluating_on_the_only_copy_puts_it_back_in_mid_episode(trainer):
    pieces = trainer(env=Counter(10), num_processes=1, debug=True)
    pieces.learn(4)
    assert pieces.evaluate(num_episodes=2)["mean_length"] == 10
    pieces.learn(16)
    assert [row["length"] for row in episodes(pieces.directory)] == [10, 10]


def test_what_was_set_outlasts_a_resume(trainer):
    first = trainer(env=Counter)
    first.learn(8)
    first.envs.set_attr("reward", 5.0)
    first.eval_envs.set_attr("reward", 7.0)
    first.close()
    with tal.Trainer(env=Counter, save_dir=first.directory, resume=True) as resumed:
        assert resumed.evaluate(num_episodes=1)["mean_return"] == 3 * 7
        resumed.learn(16)
    # The second episodes had made one step before the change.
    assert [row["return"] for row in episodes(first.directory)][::2] == [3, 1 + 5 + 5, 15, 15]


def test_an_interrupt_leaves_no_worker_s_reply_behind(train, trainer):
    class Interrupting(Counter):
        """Interrupts the trainer while that waits for this worker's step. It is local, so that the
        workers need not import this module, and TensorFlow with it."""

        fuses = ()  # not a flag, which going back to the snapshot would set again

        def step(self, action):
            if self.fuses:
                self.fuses = ()
                os.kill(os.getppid(), signal.SIGINT)
                time.sleep(0.2)
            return super().step(action)

    pieces = trainer(env=Interrupting, num_workers=2)
    pieces.envs.set_attr("fuses", [(1,), ()])
    with pytest.raises(KeyboardInterrupt):
        pieces.learn()
    assert pieces.envs.get_attr("fuses") == ((), ())
    pieces.learn()
    whole = train(env=Counter, max_timesteps=32)
    assert pieces.run.summary["weights"] == whole.summary["weights"]


def test_it_learns_in_a_thread_and_reopens_a_finished_run_with_the_user_s_layers(trainer):
    class Twice(keras.Layer):
        def call(self, x):
            return 2 * x

    values = {"env": Counter, "encoder": keras.Sequential([Twice()]), "debug": True}
    first = trainer(**values)
    with ThreadPoolExecutor() as pool:
        pool.submit(first.learn).result()
    first.close()
    again = trainer(**values, save_dir=first.directory, resume=True)
    assert again.policy.value([1.0]) == first.policy.value([1.0])
    assert again.evaluate(num_episodes=1)["mean_return"] == 3


def test_a_compiled_environment_names_the_backend_that_can_be_reached(trainer):
    with pytest.raises(tal.InputError, match='env_backend="gymnasium"'):
        trainer(env_name="CartPole-v1", debug=True).envs.get_attr("gravity")


def test_a_callback_logs_sees_evaluations_and_reaches_the_trainer(train):
    seen = []

    def curriculum(progress):
        progress.log("level", progress.updates)
        progress.trainer.envs.set_attr("reward", 2.0)
        seen.append(progress.metrics.get("eval/return"))

    values = {"log_interval": 1, "eval_interval": 1, "eval_episodes": 2, "max_timesteps": 24}
    run = train(env=Counter, callbacks=[curriculum], **values)
    assert scalars(run)["level"] == [(8, 1), (16, 2), (24, 3)]
    assert seen[-1] == 3 and episodes(run)[-1]["return"] == 6


def test_a_rule_plays_the_episodes_that_a_run_does(train):
    task = {"env_name": "CartPole-v1", "env_backend": "gymnasium"}
    run = train(**task, debug=True)
    policy = tal.load(run)
    own = tal.evaluate(run, num_episodes=6, seed=3)
    rule = tal.evaluate(lambda x: policy.act(x)[0], env_name="CartPole-v1", num_episodes=6, seed=3)
    assert rule["mean_return"] == own["mean_return"] and rule["std_return"] == own["std_return"] > 0


def test_errors_name_keywords_and_late_threads_get_a_notice(train, capfd):
    run = train(env=Counter, debug=True, threads=7)
    assert "threads stays" in capfd.readouterr().err
    with pytest.raises(tal.InputError, match="resume=True") as error:
        train(env=Counter, save_dir=run)
    assert "--" not in str(error.value)


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("Add --resume, or --algo=ppo.", 'Add resume=True, or algo="ppo".'),
        ("(--noxla) or --normalize_rewards", "(xla=False) or normalize_rewards=True"),
        ("Raise --gamma, as in --gamma=0.5.", "Raise gamma, as in gamma=0.5."),
        ("--save_dir='my runs/a--b' in c--d", 'save_dir="my runs/a--b" in c--d'),
    ],
)
def test_flags_become_keywords(flags, keywords):
    assert as_keywords(flags) == keywords


@pytest.mark.traces_anew
def test_runs_in_two_threads_equal_one_run_alone(train):
    found = []

    def work():
        found.append(train(env=Counter).summary["weights"])

    threads = [threading.Thread(target=work) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    work()
    assert len(found) == 3 and len(set(found)) == 1


@pytest.mark.traces_anew
def test_a_finished_run_keeps_no_network_alive(train):
    seen = []

    def note(progress):
        seen.append(weakref.ref(progress.trainer._loop.runner.actor.networks[0]))

    run = train(env=Counter, callbacks=[note])
    gc.collect()
    assert run.summary and seen and seen[0]() is None
