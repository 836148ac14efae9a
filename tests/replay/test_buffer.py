import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tf_agents_lite.data import ACTIVE_INFO, Trajectory
from tf_agents_lite.replay.buffer import ReplayBuffer, Stacking
from tf_agents_lite.replay.sampling import PrioritizedReplay, RecentReplay, UniformReplay
from tf_agents_lite.replay.sum_tree import SumTree

FRAMES = {"x": tf.TensorSpec((), tf.uint8)}
ACTION = {"a": tf.TensorSpec([1], tf.int32), "b": tf.TensorSpec([2])}
ONE_FRAME = Stacking()


def experience(
    frames,
    finals=None,
    starts=None,
    rewards=None,
    terminated=None,
    truncated=None,
    stacking=ONE_FRAME,
):
    """From lists of `[T]` or `[T, N]`; what is left out is 0."""

    def part(values, dtype):
        values = np.zeros_like(frames) if values is None else values
        return tf.constant(np.reshape(values, (len(frames), -1)).astype(dtype))

    seen, final, number = part(frames, np.uint8), part(finals, np.uint8), part(frames, np.int32)
    action = {"a": number[..., None], "b": tf.cast(number, tf.float32)[..., None] * [0.5, -1]}
    inputs = {"x": seen[..., None] if stacking.depth > 1 else seen}
    info = {"inputs": inputs, "action": action, "episode_start": part(starts, bool)}
    ends = (part(terminated, bool) | part(truncated, bool), part(terminated, bool))
    final = {"x": final[..., None] if stacking.by_env else final}
    return Trajectory(info, part(rewards, np.float32), *ends, (), final, {}, {})


def rows(*numbers):
    return tf.constant(numbers, tf.int64)


def transitions(buffer, first, steps, gamma):
    return buffer.transitions(buffer.later(first, steps), gamma)


def test_a_truncated_step_leads_to_its_final_observation_and_no_stack_spans_a_reset():
    buffer = ReplayBuffer(FRAMES, ACTION, Stacking(2), 10, 8)
    buffer.add(
        experience(
            [4, 5, 0, 1], [0, 6, 0, 0], [1, 0, 1, 0], truncated=[0, 1, 0, 0], stacking=Stacking(2)
        )
    )
    found = transitions(buffer, rows(0, 1, 2, 3, 4), 1, 0.5)
    assert found.weight.numpy().tolist() == [True, True, True, False, False]
    assert found.inputs["x"][:3].numpy().tolist() == [[4, 4], [4, 5], [0, 0]]
    assert found.next_inputs["x"][:3].numpy().tolist() == [[4, 5], [5, 6], [0, 1]]


@pytest.mark.parametrize("earlier", [0, 7, 8, 9, 25])
@pytest.mark.parametrize(("ending", "target"), [("truncated", 3.5), ("terminated", 1.5)])
def test_an_n_step_return_stops_at_the_end_of_its_episode_wherever_the_buffer_wraps(
    earlier, ending, target
):
    buffer = ReplayBuffer(FRAMES, ACTION, Stacking(), 4, 6)
    for _ in range(earlier):
        buffer.add(experience([9], starts=[1], rewards=[100], terminated=[1]))
    buffer.add(experience([1, 2, 3], [0, 8, 0], [1, 0, 1], [1, 1, 100], **{ending: [0, 1, 0]}))
    found = transitions(buffer, rows(earlier), 3, 0.5)
    assert found.weight[0]
    assert found.reward[0] + found.discount[0] * float(found.next_inputs["x"][0]) == target


def test_episodes_that_restart_on_resuming_are_not_joined():
    buffer = ReplayBuffer(FRAMES, ACTION, Stacking(), 10, 4)
    buffer.add(experience([1, 2], starts=[1, 0], rewards=[1, 10]))
    buffer.add(experience([7, 8], starts=[1, 0], rewards=[100, 100]))
    found = transitions(buffer, rows(0, 1), 3, 1.0)
    assert found.weight.numpy().tolist() == [True, False]
    assert (found.reward[0], found.next_inputs["x"][0]) == (1, 2)


@settings(max_examples=15)
@given(
    *(st.integers(1, most) for most in (3, 3, 3, 4)),
    st.integers(6, 40),
    st.booleans(),
    st.integers(0, 999),
)
def test_the_buffer_agrees_with_plain_lists_of_episodes(
    length, size, depth, n, capacity, zeros, seed
):
    zeros &= depth > 1
    random, buffer = (
        np.random.default_rng(seed),
        ReplayBuffer(FRAMES, ACTION, Stacking(depth, zeros), capacity, 18),
    )
    names, episodes, places = iter(range(1, 256)), [[] for _ in range(size)], {}
    for _ in range(6):
        kinds = random.choice(["on", "on", "on", "terminated", "truncated"], (length, size))
        frames, finals, starts = (np.zeros((length, size), int) for _ in range(3))
        for (t, env), kind in np.ndenumerate(kinds):
            episode, frames[t, env] = episodes[env], next(names)
            starts[t, env] = not episode
            places[int(buffer.head) + t * size + env] = (episode, len(episode))
            episode.append((frames[t, env], kind))
            if kind == "truncated":
                finals[t, env] = next(names)
                episode.append((finals[t, env], "final"))
            if kind != "on":
                episodes[env] = []
        ends = (kinds == "terminated", kinds == "truncated")
        buffer.add(experience(frames, finals, starts, frames, *ends, Stacking(depth, zeros)))

    def stack(episode, at):
        return [
            episode[max(i, 0)][0] * (i >= 0 or not zeros) for i in range(at - depth + 1, at + 1)
        ]

    held = range(int(buffer.oldest), int(buffer.head))
    expired = {episode[at][0] for row, (episode, at) in places.items() if row not in held}
    found = tf.nest.map_structure(np.array, transitions(buffer, rows(*held), n, 0.5))
    for index, row in enumerate(held):
        episode, at = places.get(row, ([(0, "final")], 0))
        ends = episode[-1][1] == "terminated" and at + n >= len(episode)
        steps = min(n, len(episode) - at - (not ends))
        assert found.weight[index] == (steps > 0 and not expired & {*stack(episode, at)})
        if found.weight[index]:
            assert found.inputs["x"][index].ravel().tolist() == stack(episode, at)
            assert found.action["a"][index] == episode[at][0]
            assert found.action["b"][index].tolist() == [episode[at][0] / 2, -episode[at][0]]
            assert found.reward[index] == sum(episode[at + i][0] / 2**i for i in range(steps))
            assert found.discount[index] == (0 if ends else 0.5**steps)
            if not ends:
                assert found.next_inputs["x"][index].ravel().tolist() == stack(episode, at + steps)


def noise(size):
    return tf.constant([(np.arange(size) + 0.5) / size, np.full(size, 0.5)], tf.float32)


@pytest.mark.parametrize(
    ("kind", "counts"),
    [(UniformReplay, [25] * 4), (RecentReplay, [13, 16, 21, 50])],  # 100 * diff(sqrt(age / 4))
)
def test_sampling_covers_exactly_what_is_held(kind, counts):
    replay = kind(ReplayBuffer(FRAMES, ACTION, Stacking(), 4, 2))
    for frame in range(9):
        replay.add(experience([frame]))
    assert np.bincount(replay.sample(noise(100), 0.0)[0]).tolist() == [0] * 5 + counts
    assert replay.sample(tf.fill([2, 1], 1 - 2.0**-24), 0.0)[0] == 8


@pytest.mark.parametrize(
    ("alpha", "beta", "progress", "errors", "weight"),
    [(1, 1, 0.0, [1, -3], 1 / 3), (0.5, 0.0, 0.5, [1, 9], 3**-0.5)],
)
def test_priorities_give_chances_and_weights_and_a_new_row_gets_the_highest(
    alpha, beta, progress, errors, weight
):
    replay = PrioritizedReplay(ReplayBuffer(FRAMES, ACTION, Stacking(), 3, 4), alpha, beta)
    replay.add(experience([1, 2]))
    replay.update_priorities(rows(0, 1), tf.constant(errors, tf.float32), tf.constant([True, True]))
    replay.update_priorities(rows(0), tf.constant([99.0]), tf.constant([False]))
    sampled, weights = replay.sample(noise(4), progress)
    assert sampled.numpy().tolist() == [0, 1, 1, 1]
    assert weights.numpy() == pytest.approx([1, weight, weight, weight])
    replay.add(experience([3]))
    assert np.bincount(replay.sample(noise(7), progress)[0]).tolist() == [1, 3, 3]
    replay.add(experience([4], truncated=[1]))  # two rows expire, and row 4 is only an observation
    assert np.bincount(replay.sample(noise(8), progress)[0]).tolist() == [0, 0, 4, 4]


def test_a_step_that_only_reset_its_environment_is_never_prioritized():
    replay = PrioritizedReplay(ReplayBuffer(FRAMES, ACTION, Stacking(), 4, 8), 1.0, 1.0)
    steps = experience([1, 2, 3], terminated=[1, 0, 0])
    replay.add(steps._replace(info={ACTIVE_INFO: tf.constant([[1.0], [0.0], [1.0]])}))
    assert np.bincount(replay.sample(noise(8), 0.0)[0]).tolist() == [4, 0, 4]


def test_the_tree_never_finds_an_empty_leaf():
    tree = SumTree(5)
    tree.set(rows(1, 2, 3), tf.constant([0.1, 0.2, 0.3]))
    leaves, priorities = tree.find(tf.stack([0.0, tree.total(), 2 * tree.total()]))
    assert leaves.numpy().tolist() == [1, 3, 3]
    assert priorities.numpy() == pytest.approx([0.1, 0.3, 0.3])


@settings(max_examples=20)
@given(st.dictionaries(st.integers(0, 39_999), st.integers(1, 50), min_size=1, max_size=60))
def test_the_tree_agrees_with_a_cumulative_sum(priorities):
    tree, flat = SumTree(40_000), np.zeros(40_000)
    flat[list(priorities)] = list(priorities.values())
    tree.set(rows(*priorities), tf.constant(list(priorities.values()), tf.float32))
    masses = np.arange(flat.sum(), dtype=np.float32)
    assert tree.total() == flat.sum()
    np.testing.assert_array_equal(
        tree.find(tf.constant(masses))[0], np.searchsorted(flat.cumsum(), masses, "right")
    )
