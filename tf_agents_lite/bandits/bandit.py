"""`Bandit`: a rule in front of real arms."""

import contextlib
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.bandits import saving
from tf_agents_lite.bandits.arguments import checked_number
from tf_agents_lite.bandits.campaign import Campaign
from tf_agents_lite.bandits.classical import Random
from tf_agents_lite.bandits.contexts import Contexts
from tf_agents_lite.bandits.journal import Journal
from tf_agents_lite.bandits.report import Report, report_of
from tf_agents_lite.bandits.rule import Rule
from tf_agents_lite.bandits.seen import Seen
from tf_agents_lite.errors import InputError
from tf_agents_lite.logs.columns import Column, Rows
from tf_agents_lite.logs.indexes import index_of, paired
from tf_agents_lite.logs.labels import Name
from tf_agents_lite.runs.folder import RunFolder

# By process and file, the state of a seeded bandit's draws, for one load to go on from.
_saved_draws: dict[tuple[int, Path], Mapping[str, Any]] = {}


class _Local(NamedTuple):
    """What a forked or unpickled copy must not share with its original."""

    lock: contextlib.AbstractContextManager[Any]
    random: np.random.Generator


class Bandit:
    """Splits pulls among arms, and learns from their rewards whenever those arrive.

    Threads may share one, and processes may share its file.

    Args:
        rule: by default `learned`, the shipped policy, or with features `lints`. Else a trained
            run, `thompson`, `gittins`, `ucb1`, `greedy`, `epsilon_greedy` or `random`; with a
            context, `linucb` or `neural_linear`.
        arms: how many there are, numbered from 0, or their names. By default a run's own.
        min_probability: the least probability of any available arm. By default 0, or the run's.
        seed: makes the choices repeat when the program is run again, also through `open`.
        custom_objects: by name, the layers of a run's own encoder that Keras does not have.
        **options: the rule's: `horizon` (the pulls that are planned), `prior`, `epsilon`,
            `features` (the length of a context),
            `arm_features` (a DataFrame with a row for each arm), `exploration` (the
            width of the posterior) and `encoder` (neural_linear).
    """

    _campaign: Campaign
    _journal: Journal
    _custom_objects: Mapping[str, Any] | None
    _last_draws: Mapping[str, Any] | None  # the state of the draws at the last save

    def __init__(
        self,
        rule: Any = None,
        arms: int | Sequence[Any] | None = None,
        *,
        min_probability: float | None = None,
        seed: int | None = None,
        custom_objects: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        seed = checked_number("seed", seed)
        self._begin(Campaign.of(rule, arms, options, seed, custom_objects), seed, custom_objects)
        if seed is not None:
            # Not the seed itself, or a simulator with the same one would repeat these draws.
            random = np.random.default_rng(derive_seed(seed, "arms"))
            self._locals[os.getpid()] = _Local(threading.RLock(), random)
        if min_probability is not None:
            self.min_probability = min_probability

    @property
    def arms(self) -> list[Name]:
        """Every arm that it has had, in the order of `probabilities`."""
        return list(self._campaign.arms.names)

    @property
    def min_probability(self) -> float:
        """The least probability of any available arm. It can be set."""
        return self._campaign.floor

    @min_probability.setter
    def min_probability(self, value: float) -> None:
        self._change("set_floor", checked_number("min_probability", value))

    def probabilities(
        self,
        context: Any = None,
        arms: Any = None,
        *,
        count: int | None = None,
        available: Any = None,
    ) -> np.ndarray:
        """The chances with which `choose` draws: `[arms]`, or `[rows, arms]` for rows of context.

        Args:
            context: `[rows, features]`, a DataFrame, a dict of columns, or one row.
            arms: those just chosen, to get only their chances: the next log's propensities.
            count: how many pulls are chosen at once. By default as many as `arms`, or one.
            available: as for `choose`.
        """
        with self._local.lock:
            request = self._campaign.request(context, available)
            (arms,) = paired(index_of(context), {"arms": arms})
            indices = None if arms is None else self._campaign.arms.indices(arms)
            if count is not None:
                count = checked_number("count", count)
            elif indices is not None and (np.ndim(arms) or not request.is_single):
                count = len(indices)
            chances = self._campaign.split(request.rows, request.mask, count)
        if indices is None:
            return chances[0] if request.is_single else chances
        if not request.is_single:
            request.check_rows(len(indices))
        rows = np.arange(len(chances))
        return np.asarray(chances[rows, indices].reshape(np.shape(arms)))

    def choose(
        self, count: int | None = None, *, context: Any = None, available: Any = None
    ) -> Any:
        """Draw the next pulls, and return one arm or an array of them.

        Args:
            count: how many. By default one, or one for each row of `context`.
            context: as for `probabilities`.
            available: the arms to choose from: a list, a mask or flags by name, or one a row.
        """
        with self._local.lock:
            request, arms = self._campaign.request(context, available), self._campaign.arms
            size = len(request.rows) if count is None else checked_number("count", count)
            if not request.is_single and size != len(request.rows):
                raise InputError("count cannot apply: one arm is drawn for each row.")
            is_batch = count is not None or not request.is_single
            totals = self._campaign.split(request.rows, request.mask, size if is_batch else None)
            totals = totals.cumsum(1)
            draws = self._local.random.random(size) * totals[:, -1]
        if not request.is_single:
            return arms.array[(totals <= draws[:, None]).sum(1)]
        indices = totals[0].searchsorted(draws, side="right")
        return arms.array[indices] if is_batch else arms.names[indices[0]]

    def update(
        self,
        arms: ArrayLike,
        rewards: ArrayLike,
        *,
        counts: ArrayLike | None = None,
        context: Any = None,
    ) -> None:
        """Learn from pulls, in any number. If one is faulty, raise and change nothing.

        Args:
            arms: the arm of each pull.
            rewards: the reward of each.
            counts: if given, each entry stands for so many pulls, and its reward is their total.
            context: the context of each, for a contextual rule.
        """
        with self._local.lock:
            pulls = self._campaign.checked_pulls(arms, rewards, counts, context)
            self._change("update", pulls, size=pulls.size)

    def credit(self, arms: ArrayLike, rewards: ArrayLike, *, context: Any = None) -> None:
        """Learn from rewards that came late, for pulls that `update` was told had paid 0.

        Args:
            arms: the arm of each of those pulls.
            rewards: the reward of each.
            context: the context of each, for a contextual rule.
        """
        with self._local.lock:
            pulls = self._campaign.checked_pulls(arms, rewards, None, context)
            self._change("credit", pulls, size=pulls.size)

    def report(self) -> Report:
        """Each arm's mean with its interval, and the winner if there is one. Read it any time."""
        with self._local.lock:
            if not isinstance(self.rule, Random):
                raise InputError(
                    "report cannot apply: with features, the best arm depends on the request. "
                    "Estimate the policy with tal.evaluate(bandit, logged_data=...)."
                )
            return report_of(self.rule, self._campaign.arms)

    def add_arm(self, name: Name | None = None, features: Any = None) -> Name:
        """Add an arm, or bring one back. Returns its name.

        Args:
            name: by default a new number.
            features: a dict or a row of a DataFrame, if the bandit has `arm_features`.
        """
        with self._local.lock:
            arms = self._campaign.arms
            method = "add_numbered_arm" if name is None else "add_arm"
            name = arms.next_number() if name is None else name
            if (index := arms.find(name)) is not None and arms.in_play[index]:
                raise InputError(f"There is already an arm {name!r}.")
            self._change(method, name, self._campaign.checked_features(features, index is None))
            return self.arms[-1 if index is None else index]

    def remove_arm(self, arm: Name) -> None:
        """Stop choosing `arm`. The others keep their names, and its late rewards are accepted."""
        with self._local.lock:
            arms = self._campaign.arms
            if not arms.in_play[arms.indices([arm])]:
                raise InputError(f"Cannot remove arm {arm!r}: it was removed before.")
            self._change("remove_arm", arm)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file. Whatever happens, `path` is then the old file or the whole new one.

        If `path` is the file that it was loaded from or first saved to, and others have saved there
        since, both end up with everyone's changes. Any other path gets a copy.
        """
        target = saving.target_of(path)
        with saving.locked(target), self._local.lock:
            found, campaign, merged_with = saving.replaced_file(target), self._campaign, None
            if found and self._journal.is_behind(target, found.version):
                campaign = Campaign.restored(found.state, self._custom_objects)
                merged_with = found.version
                for change in self._journal.missing_from(found.version):
                    getattr(campaign, change.method)(*change.arguments)
            version = self._journal.next_version(target, merged_with)
            header, arrays = self._state_of(campaign)
            saving.write(target, (header, arrays), version)
            self._campaign = campaign
            self._journal.agree(target, version)
            if header["random"] not in (None, self._last_draws):
                _saved_draws[os.getpid(), target] = self._last_draws = header["random"]

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], custom_objects: Mapping[str, Any] | None = None
    ) -> Self:
        """Read what `save` wrote. It runs no code from the file.

        Each load draws afresh, so that requests do not all get the same arm. Only the first load
        by the process that saved a seeded bandit goes on with its draws.

        Args:
            path: the file.
            custom_objects: by name, the layers of its encoder that Keras does not have.
        """
        target = Path(path).expanduser().resolve()
        bandit, draws = cls._of_file(target, custom_objects)
        if draws and draws == _saved_draws.pop((os.getpid(), target), None):
            bandit._local.random.bit_generator.state = draws
        return bandit

    @classmethod
    @contextlib.contextmanager
    def open(
        cls, path: str | os.PathLike[str], custom_objects: Mapping[str, Any] | None = None
    ) -> Iterator[Self]:
        """For a `with` block: lock the file, load it, and save it unless the block raises.

        With a seed, the draws go on where they stopped.

        Args:
            path: the file.
            custom_objects: as for `load`.
        """
        target = saving.target_of(path)
        with saving.locked(target):
            bandit, draws = cls._of_file(target, custom_objects)
            if draws:
                bandit._local.random.bit_generator.state = bandit._last_draws = draws
            yield bandit
            bandit.save(target)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_locals": {}}

    # The rest is for the package's own use.

    @property
    def rule(self) -> Rule:
        return self._campaign.rule

    @property
    def columns(self) -> list[Column] | None:
        return self._campaign.contexts.columns

    @property
    def contexts(self) -> Contexts:
        return self._campaign.contexts

    @property
    def seen(self) -> Seen:
        return self._campaign.seen

    @property
    def arm_columns(self) -> list[Column] | None:
        return self._campaign.arm_columns

    @property
    def folder(self) -> RunFolder | None:
        return self._campaign.folder

    def state(self) -> saving.State:
        """All that it takes to go on, as JSON and as arrays."""
        return self._state_of(self._campaign)

    def split(
        self, rows: Rows, allowed: ArrayLike | None = None, count: int | None = None
    ) -> np.ndarray:
        """`[N, arms]`, of checked features `[N, D]`, and perhaps the arms `allowed` `[N, arms]`."""
        mask = None if allowed is None else np.asarray(allowed, bool)
        return self._campaign.split(rows, mask, count)

    @classmethod
    def _of_file(cls, path: Path, objects: Mapping[str, Any] | None) -> tuple[Self, Any]:
        """The bandit, and the state of its draws if it has a seed."""
        file = saving.read(path)
        bandit, (header, _) = cls.__new__(cls), file.state
        bandit._begin(Campaign.restored(file.state, objects), header["seed"], objects)
        bandit._journal.agree(path, file.version, was_loaded=True)
        return bandit, header["random"]

    def _begin(
        self, campaign: Campaign, seed: int | None, custom_objects: Mapping[str, Any] | None
    ) -> None:
        self._campaign, self._seed, self._custom_objects = campaign, seed, custom_objects
        self._journal, self._last_draws = Journal(), None
        self._locals: dict[int, _Local] = {}  # by process

    @property
    def _local(self) -> _Local:
        if (process := os.getpid()) not in self._locals:
            self._locals.setdefault(process, _Local(threading.RLock(), np.random.default_rng()))
        return self._locals[process]

    def _change(self, method: str, *arguments: Any, size: int = 0) -> None:
        """Call a method of the campaign, and keep the call until it is saved."""
        with self._local.lock:
            getattr(self._campaign, method)(*arguments)
            self._journal.record(method, arguments, size)

    def _state_of(self, campaign: Campaign) -> saving.State:
        header, arrays = campaign.state()
        random = None if self._seed is None else self._local.random.bit_generator.state
        return header | {"seed": self._seed, "random": random}, arrays
