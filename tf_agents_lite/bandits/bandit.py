"""`Bandit`: a rule in front of real arms."""

import contextlib
import os
import threading
from collections.abc import Iterator, Mapping
from operator import methodcaller
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.bandits import saving
from tf_agents_lite.bandits.arguments import GivenArms, checked_number
from tf_agents_lite.bandits.campaign import Campaign
from tf_agents_lite.bandits.classical import Random
from tf_agents_lite.bandits.registry import RULES
from tf_agents_lite.bandits.report import Report, report_of
from tf_agents_lite.errors import InputError, listed, suggest
from tf_agents_lite.logs.labels import Name, index_of, paired
from tf_agents_lite.runs.folder import RunFolder

_FIXED = ("prior", "epsilon", "exploration", "features", "arm_features", "encoder", "seed")

Objects = Mapping[str, object] | None  # Keras's `custom_objects`
Draws = Mapping[str, object]  # the state of a generator

# By process and file, the state of a seeded bandit's draws, for one load to go on from.
_saved_draws: dict[tuple[int, Path], Draws] = {}


class _Local(NamedTuple):
    """What a forked or unpickled copy must not share with its original."""

    lock: contextlib.AbstractContextManager[bool]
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
            `features` (the length of a context), `arm_features` (a DataFrame with a row for each
            arm), `exploration` (the width of the posterior) and `encoder` (neural_linear).
    """

    campaign: Campaign  # for the package's own use
    _last_draws: Draws | None  # at the last save

    def __init__(
        self,
        rule: object = None,
        arms: GivenArms = None,
        *,
        min_probability: float | None = None,
        seed: int | None = None,
        custom_objects: Objects = None,
        **options: object,
    ) -> None:
        seed = checked_number("seed", seed)
        if rule is None:
            rule = "lints" if options.keys() & {"features", "arm_features"} else "learned"
        if isinstance(rule, str) and rule in RULES:
            options |= {"seed": seed, "custom_objects": custom_objects}
            self._begin(Campaign.of_rule(rule, arms, options), seed)
        else:
            self._begin(Campaign.of_run(_folder_of(rule, options), arms, custom_objects), seed)
        if seed is not None:
            # Not the seed itself, or a simulator with the same one would repeat these draws.
            random = np.random.default_rng(derive_seed(seed, "arms"))
            self._locals[os.getpid()] = _Local(threading.RLock(), random)
        if min_probability is not None:
            self.min_probability = min_probability

    @property
    def arms(self) -> list[Name]:
        """Every arm that it has had, in the order of `probabilities`."""
        return list(self.campaign.arms.names)

    @property
    def min_probability(self) -> float:
        """The least probability of any available arm. It can be set."""
        return self.campaign.floor

    @min_probability.setter
    def min_probability(self, value: float) -> None:
        self._change("set_floor", checked_number("min_probability", value))

    @property
    def horizon(self) -> int | None:
        """The pulls that are planned, in all. Under the default rule it can be set."""
        return getattr(self.campaign.rule, "horizon", None)

    @horizon.setter
    def horizon(self, value: int | None) -> None:
        self._change("set_horizon", None if value is None else checked_number("horizon", value))

    def probabilities(
        self,
        context: object = None,
        arms: ArrayLike | None = None,
        *,
        count: int | None = None,
        available: object = None,
    ) -> np.ndarray:
        """The chances with which `choose` draws: `[arms]`, or `[rows, arms]` for rows of context.

        Args:
            context: `[rows, features]`, a DataFrame, a dict of columns, or one row.
            arms: those just chosen, to get only their chances: the next log's propensities.
            count: how many pulls are chosen at once. By default as many as `arms`, or one.
            available: as for `choose`.
        """
        with self._local.lock:
            request = self.campaign.contexts.request(context, available, self.campaign.arms)
            (arms,) = paired(index_of(context), {"arms": arms})
            indices = None if arms is None else self.campaign.arms.indices(arms)
            if count is not None:
                count = checked_number("count", count)
            elif indices is not None and (np.ndim(arms) or not request.is_single):
                count = len(indices)
            chances = self.campaign.split(request.rows, request.mask, count)
        if indices is None:
            return chances[0] if request.is_single else chances
        if not request.is_single:
            request.check_rows(len(indices))
        rows = np.arange(len(chances))
        return np.asarray(chances[rows, indices].reshape(np.shape(arms)))

    def choose(
        self, count: int | None = None, *, context: object = None, available: object = None
    ) -> Any:
        """Draw the next pulls, and return one arm or an array of them.

        Args:
            count: how many. By default one, or one for each row of `context`.
            context: as for `probabilities`.
            available: the arms to choose from: a list, a mask or flags by name, or one a row.
        """
        with self._local.lock:
            arms = self.campaign.arms
            request = self.campaign.contexts.request(context, available, arms)
            size = len(request.rows) if count is None else checked_number("count", count)
            if not request.is_single and size != len(request.rows):
                raise InputError("count cannot apply: one arm is drawn for each row.")
            is_batch = count is not None or not request.is_single
            totals = self.campaign.split(request.rows, request.mask, size if is_batch else None)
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
        context: object = None,
    ) -> None:
        """Learn from pulls, in any number. If one is faulty, raise and change nothing.

        Args:
            arms: the arm of each pull.
            rewards: the reward of each.
            counts: if given, each entry stands for so many pulls, and its reward is their total.
            context: the context of each, for a contextual rule.
        """
        with self._local.lock:
            pulls = self.campaign.checked_pulls(arms, rewards, counts, context)
            self._change("update", pulls, size=pulls.size)

    def credit(
        self,
        arms: ArrayLike,
        rewards: ArrayLike,
        *,
        counts: ArrayLike | None = None,
        context: object = None,
    ) -> None:
        """Learn from rewards that came late, for pulls that `update` was told had paid 0.

        Args:
            arms: the arm of each of those pulls.
            rewards: the reward of each.
            counts: if given, each reward is the total of so many pulls that have paid.
            context: the context of each, for a contextual rule.
        """
        with self._local.lock:
            pulls = self.campaign.checked_pulls(arms, rewards, counts, context)
            self._change("credit", pulls, size=pulls.size)

    def report(self) -> Report:
        """Each arm's mean with its interval, and the winner if there is one. Read it any time."""
        with self._local.lock:
            if not isinstance(self.campaign.rule, Random):
                raise InputError(
                    "report cannot apply: with features, the best arm depends on the request. "
                    "Estimate the policy with tal.evaluate(bandit, logged_data=...)."
                )
            return report_of(self.campaign.rule, self.campaign.arms)

    def add_arm(self, name: Name | None = None, features: object = None) -> Name:
        """Add an arm, or bring one back. Returns its name.

        Args:
            name: by default a new number.
            features: a dict or a row of a DataFrame, if the bandit has `arm_features`.
        """
        with self._local.lock:
            arms = self.campaign.arms
            method = "add_numbered_arm" if name is None else "add_arm"
            name = arms.next_number() if name is None else name
            if (index := arms.find(name)) is not None and arms.in_play[index]:
                raise InputError(f"There is already an arm {name!r}.")
            self._change(method, name, self.campaign.checked_features(features, index is None))
            return self.arms[-1 if index is None else index]

    def remove_arm(self, arm: Name) -> None:
        """Stop choosing `arm`. The others keep their names, and its late rewards are accepted."""
        with self._local.lock:
            arms = self.campaign.arms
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
            found, campaign, merged_with = saving.replaced_file(target), self.campaign, None
            if found and self._journal.is_behind(target, found.version):
                campaign = Campaign.restored(found.state, campaign.custom_objects)
                merged_with = found.version
                for change in self._journal.missing_from(found.version):
                    change.call(campaign)
            version = self._journal.next_version(target, merged_with)
            header, arrays = self._state_of(campaign)
            saving.write(target, (header, arrays), version)
            self.campaign = campaign
            self._journal.agree(target, version)
            if header["random"] not in (None, self._last_draws):
                _saved_draws[os.getpid(), target] = self._last_draws = header["random"]

    @classmethod
    def load(cls, path: str | os.PathLike[str], custom_objects: Objects = None) -> Self:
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
    def open(cls, path: str | os.PathLike[str], custom_objects: Objects = None) -> Iterator[Self]:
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

    def state(self) -> saving.State:
        """All that it takes to go on, as JSON and as arrays."""
        return self._state_of(self.campaign)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_locals": {}}

    def __setattr__(self, name: str, value: object) -> None:
        if name in _FIXED:
            raise InputError(f"{name} cannot be changed. Give it to a new Bandit.")
        super().__setattr__(name, value)

    @classmethod
    def _of_file(cls, path: Path, objects: Objects) -> tuple[Self, Draws | None]:
        """The bandit, and the state of its draws if it has a seed."""
        file = saving.read(path)
        bandit, (header, _) = cls.__new__(cls), file.state
        bandit._begin(Campaign.restored(file.state, objects), header["seed"])
        bandit._journal.agree(path, file.version, was_loaded=True)
        return bandit, header["random"]

    def _begin(self, campaign: Campaign, seed: int | None) -> None:
        self.campaign, self._seed, self._journal = campaign, seed, saving.Journal()
        self._last_draws = None
        self._locals: dict[int, _Local] = {}  # by process

    @property
    def _local(self) -> _Local:
        if (process := os.getpid()) not in self._locals:
            self._locals.setdefault(process, _Local(threading.RLock(), np.random.default_rng()))
        return self._locals[process]

    def _change(self, method: str, *arguments: object, size: int = 0) -> None:
        """Call a method of the campaign, and keep the call until it is saved."""
        call = methodcaller(method, *arguments)
        with self._local.lock:
            call(self.campaign)
            self._journal.record(call, size)

    def _state_of(self, campaign: Campaign) -> saving.State:
        header, arrays = campaign.state()
        random = None if self._seed is None else self._local.random.bit_generator.state
        return header | {"seed": self._seed, "random": random}, arrays


def _folder_of(run: object, options: Mapping[str, object]) -> RunFolder:
    folder = getattr(run, "directory", run)
    if not isinstance(folder, str | os.PathLike) or not Path(folder).expanduser().exists():
        hint = suggest(str(run), RULES) or f" The rules are {listed(RULES)}."
        raise InputError(f"{run!r} is neither a rule nor a run's folder.{hint}")
    if Path(folder).expanduser().is_file():
        raise InputError(f"{folder} is a file. Open a saved bandit with Bandit.load.")
    if options:
        raise InputError(f"{listed(options)} cannot apply: a run has its own.")
    return RunFolder(folder)
