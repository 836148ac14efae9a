"""The warnings of a run that has not learned. docs/troubleshooting.md states each rule.

Returns are compared only with other returns and with their own spread, so no rule depends on
the reward's units.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tf_agents_lite.analysis.comparison_play import Played
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.data import COST
from tf_agents_lite.ops.means import Mean
from tf_agents_lite.spaces import Arrays, EnvSpec

_LEAST_ROWS = 10  # of episodes.csv, for a mean to be judged
_FEW = 4  # random episodes, all of which luck seldom puts under their true mean
_RISE, _FALL = 0.12, 1 / 3  # as shares of what the run had gained
_LEAST_GAMES = 30  # in fewer, even a strong player is not clearly ahead
_SUDDEN_UPDATES = 5
_BUDGETS = ("max_timesteps", "max_episodes", "max_seconds")
_NO_REWARD = "No reward was ever seen: it was 0 at every step of training."


@dataclass
class Evidence:
    """What is known of a finished run. The functions play, so they are called only if needed."""

    settings: BaseSettings
    spec: EnvSpec
    is_squashed: bool  # the policy's Box actions pass through tanh
    steps: int  # since the user last changed the task, as are the episodes and their steps
    stopped_by: str
    episodes: Arrays  # the columns of episodes.csv
    largest_return: float  # in magnitude, at any step of any training episode
    entropies: Sequence[Sequence[float]]  # pairs of a step and the policy's entropy
    value_size: float  # of the critic's last outputs or errors, in the reward's units
    best_return: float | None  # of the periodic evaluations
    last_evaluation: np.ndarray | None  # its returns, if it was of the final policy
    solved_at: float | None  # the return that the environment declares to be enough
    random: Played | None
    final: Callable[[], Played | None]  # the final policy, acting as the user will get it
    thompson: Callable[[], Played | None]

    @cached_property
    def recent(self) -> np.ndarray:
        return recent_returns(self.episodes, self.steps)

    @cached_property
    def start(self) -> Mean:
        """What gains are measured from: random play, or else the first episodes."""
        if self.random is not None:
            return Mean.of(self.random.totals["return"])
        return Mean.of(self.episodes["return"][:_LEAST_ROWS])

    @cached_property
    def is_at_chance(self) -> bool:
        """Training episodes include exploration, so the final policy gets a say of its own."""
        if self.random is None:
            return False
        limit = self.settings.max_cost
        if limit is not None and Mean.of(self.random.totals[COST]).upper_bound > limit:
            return False  # their return may be out of reach within the limit
        random = self.random.totals["return"]
        if _beats(self.recent, random):
            return False
        # Too few random episodes have a wide error, so the run's own rise counts beside them.
        first = Mean.of(self.episodes["return"][:_LEAST_ROWS])
        has_risen = Mean.of(self.recent).is_clearly_above(first)
        if len(random) < _FEW and has_risen and self.recent.mean() > random.max():
            return False
        final = self.final()
        return final is None or not _beats(final.totals["return"], random)

    def curve(self, parts: int) -> list[Mean]:
        """The mean return of each of so many equal parts of the run; none if one is too thin."""
        part = np.ceil(self.episodes["step"] / self.steps * parts)
        returns = [self.episodes["return"][part == number + 1] for number in range(parts)]
        return list(map(Mean.of, returns)) if min(map(len, returns)) >= 3 else []


def _beats(returns: np.ndarray, random: np.ndarray) -> bool:
    """A few random episodes with one disaster have a wide error, so beating each of them counts."""
    ours = Mean.of(returns)
    beats_each = len(random) >= _FEW and ours.is_clearly_above(Mean(float(random.max()), 0.0))
    return beats_each or ours.is_clearly_above(Mean.of(random))


def recent_returns(episodes: Arrays, steps: int) -> np.ndarray:
    """Return those of the last tenth of `steps`, or of enough episodes to judge."""
    count = int(np.count_nonzero(episodes["step"] > 0.9 * steps))
    return episodes["return"][-max(count, _LEAST_ROWS) :]


def warnings_for(run: Evidence) -> list[str]:
    """Return the text of each warning that applies, with what to try."""
    if run.settings.is_offline and not len(run.episodes["return"]):  # it has never played
        return []
    if run.settings.plays_against_itself:  # its returns add up the seats', and show no strength
        if run.largest_return == 0:
            return [f"{_NO_REWARD} Check that the game pays its players."]
        rules = [_level_with_random_play, _under_best, _values_diverging]
    elif never := _no_reward(run):
        return [never]
    else:
        rules = [_at_chance, _stuck_at_bound, _still_rising, _under_best, _behind_thompson]
        if not run.settings.is_offline:  # else the losses are about the demonstrations
            rules += [_entropy_collapsed, _values_diverging]
    return [text for rule in rules if len(run.episodes["return"]) and (text := rule(run))]


def _level_with_random_play(run: Evidence) -> str | None:
    if run.random is None or (final := run.final()) is None:
        return None
    returns = final.totals["return"]
    if len(returns) < _LEAST_GAMES or Mean.of(returns).is_clearly_above(run.start):
        return None
    return (
        f"The policy is no better than random, as far as {len(returns)} games can tell: against "
        f"random play it returned {returns.mean():.4g}, and random actions {run.start.value:.4g}. "
        "Check that the observation shows whose side it is on, or add --agent_ids. Then try a "
        "larger --max_timesteps, or the command tune."
    )


def _apart(first: float, second: float) -> tuple[str, str]:
    """Write two returns with enough digits to show how they differ, however large their offset."""
    shared = math.log10(abs(first) / abs(first - second)) if first and first != second else 0
    digits = int(np.clip(shared + 3, 4, 9))
    return f"{first:.{digits}g}", f"{second:.{digits}g}"


def _no_reward(run: Evidence) -> str | None:
    advice = (
        "Check the environment's reward. If it is only rare, add rewards for progress, or start "
        "from demonstrations. A2C and PPO also take --intrinsic=episodic, and DQN, SAC and TD3 "
        "--her."
    )
    if run.largest_return == 0:
        return f"{_NO_REWARD} {advice}"
    returns = [column for name, column in run.episodes.items() if name.startswith("return")]
    is_constant = len(returns[0]) >= _LEAST_ROWS and not any(map(np.ptp, returns))
    if is_constant and run.is_at_chance:
        return (
            f"No reward was ever seen that depends on the actions: every episode returned "
            f"{returns[0][0]:.4g}, which is no better than random. {advice}"
        )
    return None


def _at_chance(run: Evidence) -> str | None:
    # Between opponents, the rewards may add up to the same whatever is learned.
    is_constant_sum = run.spec.agents and not np.ptp(run.episodes["return"])
    if is_constant_sum or not run.is_at_chance:
        return None
    ours, random = _apart(run.recent.mean(), run.start.value)
    return (
        f"The policy is no better than random, as far as can be told: its last episodes returned "
        f"{ours}, and random actions {random}. Check that the "
        "observation holds what a good action depends on, or add --frame_stack or --memory. Then "
        "try a larger --max_timesteps, or the command tune."
    )


def _stuck_at_bound(run: Evidence) -> str | None:
    boxes = [leaf for leaf in run.spec.action.leaves if leaf.is_box]
    if not boxes or run.random is None or (final := run.final()) is None:
        return None
    nearness = 0.1 if run.is_squashed else 1e-3  # tanh nears a bound, but never gets there
    for leaf in boxes:
        # The range of random actions, since declared bounds may be loose or infinite.
        tolerance = nearness * np.ptp(run.random.actions[leaf.name], axis=0)
        for side, bound in zip(("lower", "upper"), leaf.bounds, strict=True):
            share = (np.abs(final.actions[leaf.name] - bound.ravel()) < tolerance).mean(0)
            if share.max() >= 0.98:
                which = leaf.label + (f"[{share.argmax()}]" if leaf.size > 1 else "")
                return (
                    f"Actions are stuck at a bound: {which} is at its {side} bound in "
                    f"{share.max():.0%} of steps. If that is not the best action, try a lower "
                    "--learning_rate. If it is, the bound may be too tight, or the reward may "
                    "lack a cost for large actions."
                )
    return None


def _still_rising(run: Evidence) -> str | None:
    if run.stopped_by not in _BUDGETS or not (curve := run.curve(5)):
        return None
    last, before = curve[-1], max(curve[:-1])
    if run.solved_at is not None and run.recent.mean() >= run.solved_at:
        return None
    gain = last.value - (run.start if curve[0].is_clearly_above(run.start) else curve[0]).value
    if not last.is_clearly_above(before) or last.value - before.value < _RISE * gain:
        return None
    earlier, later = _apart(before.value, last.value)
    return (
        f"The return was still rising when the budget ended: from {earlier} to {later} in the "
        f"last fifth of the run. Continue it with --resume and a larger --{run.stopped_by}."
    )


def _under_best(run: Evidence) -> str | None:
    pairs = []
    if run.best_return is not None and run.last_evaluation is not None:
        last = Mean.of(run.last_evaluation)
        pairs.append(("evaluations", Mean(run.best_return, last.error), last))
    # Under a limit, the return falls as the policy gives up what broke it.
    may_fall = run.settings.plays_against_itself or run.settings.max_cost is not None
    if not may_fall and (curve := run.curve(10)):
        pairs.append(("training episodes", max(curve), curve[-1]))
    for source, best, last in pairs:
        is_clear = best.is_clearly_above(last) and best.is_clearly_above(run.start)
        if is_clear and best.value - last.value > _FALL * (best.value - run.start.value):
            has_best = run.best_return is not None
            rescue = "Use --checkpoint=best with eval or export. " if has_best else ""
            earlier, later = _apart(best.value, last.value)
            return (
                f"The final policy is well under the best: {source} fell from {earlier} to "
                f"{later}. {rescue}For steadier training, try a lower --learning_rate."
            )
    return None


def _behind_thompson(run: Evidence) -> str | None:
    if (thompson := run.thompson()) is None or (final := run.final()) is None:
        return None
    ours, theirs = (Mean.of(played.totals["regret"]) for played in (final, thompson))
    episodes = len(final.totals["regret"])
    figures = (
        f"its regret is {ours.value:.4g} against {theirs.value:.4g}, over {episodes:,} episodes"
    )
    if ours.value >= theirs.value:
        return (
            f"The policy does not beat Thompson sampling with the task's own prior: {figures}. "
            "Try a larger --max_timesteps, or use Thompson sampling itself."
        )
    # A policy that fails badly on rare tasks can lead by luck, when few of those were drawn.
    if ours.upper_bound >= theirs.upper_bound:
        return (
            f"It may be that the policy does not beat Thompson sampling: {figures}, but varies "
            "too much between tasks to tell. Compare them with eval and a large --num_episodes."
        )
    return None


def _entropy_collapsed(run: Evidence) -> str | None:
    floor = _collapsed_entropy(run.spec)
    early = [step for step, entropy in run.entropies if entropy < floor and step <= run.steps / 4]
    if not early or run.entropies[-1][1] >= floor:
        return None
    # An easy task is solved early and for good, so it takes some sign that this one was not.
    if np.ptp(run.recent):  # returns are partly luck, which so few updates cannot see through
        rollout = run.settings.num_steps * run.settings.num_processes
        is_suspect = early[0] <= _SUDDEN_UPDATES * rollout
    else:
        is_suspect = run.episodes["return"].max() > run.recent[0]
    if not (is_suspect or run.is_at_chance or _has_one_action(run.final())):
        return None
    return (
        f"The policy's entropy collapsed early: from step {early[0]:,} it hardly explored. Try a "
        "lower --learning_rate or a higher --entropy_coef."
    )


def _collapsed_entropy(spec: EnvSpec) -> float:
    """2% of the entropy of uniform choices, or a Gaussian's whose spread is 1% of the range."""
    total = 0.0
    for leaf in spec.action.leaves:
        if leaf.is_box:
            total += leaf.size * math.log(0.02 * math.sqrt(2 * math.pi * math.e))
        else:
            counts = leaf.counts if leaf.is_categorical else np.full(leaf.size, 2)
            total += 0.02 * np.log(counts).sum()
    return total / (len(spec.agents) or 1)


def _has_one_action(played: Played | None) -> bool:
    return played is not None and not any(np.ptp(x, axis=0).any() for x in played.actions.values())


def _values_diverging(run: Evidence) -> str | None:
    # What is left of one episode is worth at most twice the largest sum so far. A value may also
    # reach into later episodes: those of a trial, and past a time limit.
    gamma, length = run.settings.discount, run.episodes["length"][-len(run.recent) :].mean()
    within_horizon = 1 / (1 - gamma**length) if gamma < 1 else 1
    episodes = max(run.settings.network_settings.episodes_per_trial, within_horizon)
    possible = 2 * run.largest_return * episodes
    if run.value_size <= 3 * possible:
        return None
    return (
        f"The values are diverging: the critic's estimates or errors are near {run.value_size:.3g}"
        f", but the rewards seen add up to at most {possible:.3g}. Try a lower --learning_rate or "
        "--gamma."
    )
