"""`Bandit`: a rule in front of real arms."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.bandits import saving
from tf_agents_lite.bandits.arguments import checked_arms, checked_number, finite_numbers
from tf_agents_lite.bandits.labels import label
from tf_agents_lite.bandits.registry import RULES, TRAINED_RULES, make_rule
from tf_agents_lite.bandits.rule import Rule
from tf_agents_lite.errors import InputError, listed, notice, suggest
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.spaces import Arrays

if TYPE_CHECKING:
    from tf_agents_lite.bandits.columns import Column

_CELLS = 20_000  # rows times arms that a rule is asked about at once


class Bandit:
    """Splits pulls among arms, and learns from their rewards whenever those arrive.

    Args:
        rule: a trained run, or the name of a rule: `thompson`, `gittins`, `ucb1`, `greedy`,
            `epsilon_greedy` or `random`; with a context, `linucb`, `lints` or `neural_linear`.
        arms: how many there are, numbered from 0, or their names. A run has its own.
        min_probability: the least probability of any arm in play. By default 0, or the run's.
        seed: makes the choices repeat, also across saving and loading.
        custom_objects: by name, the layers of a run's own encoder that Keras does not have.
        **options: the rule's: `prior`, `horizon` (gittins), `epsilon`, `features` (the length of a
            context), `exploration` (the width of the posterior) and `encoder` (neural_linear).
    """

    _cached: np.ndarray | None  # without a context, the split holds until the next change

    def __init__(
        self,
        rule: Any,
        arms: int | Sequence[Any] | None = None,
        *,
        min_probability: float | None = None,
        seed: int | None = None,
        custom_objects: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        if isinstance(rule, str) and rule in RULES:
            names = checked_arms(arms)
            self._begin(rule, names, make_rule(rule, len(names), options | {"seed": seed}))
        else:
            folder = getattr(rule, "directory", rule)
            if not isinstance(folder, str | os.PathLike) or not Path(folder).expanduser().exists():
                hint = suggest(str(rule), RULES) or f" The rules are {listed(RULES)}."
                raise InputError(f"{rule!r} is neither a rule nor a run's folder.{hint}")
            if Path(folder).expanduser().is_file():
                raise InputError(f"{folder} is a file. Open a saved bandit with Bandit.load.")
            if arms is not None or options:
                raise InputError(f"{listed(options or ['arms'])} cannot apply: a run has its own.")
            self._read_run(RunFolder(folder), custom_objects)
        self._seed = checked_number("seed", seed)
        # Not the seed itself, or a simulator with the same one would repeat these draws.
        self._random = np.random.default_rng(
            None if seed is None else derive_seed(self._seed, "arms")
        )
        if min_probability is not None:
            self.min_probability = min_probability

    @property
    def arms(self) -> list[Any]:
        """Every arm that it has had, in the order of `probabilities`."""
        return list(self._arms)

    @property
    def min_probability(self) -> float:
        """The least probability of any arm in play. It can be set."""
        return self._floor

    @min_probability.setter
    def min_probability(self, value: float) -> None:
        self._floor = self._checked_floor(
            checked_number("min_probability", value), self._in_play.sum()
        )
        self._cached = None

    def probabilities(self, context: Any = None, arms: Any = None) -> np.ndarray:
        """How `choose` splits its pulls: `[arms]`, or `[rows, arms]` for rows of context.

        Args:
            context: `[rows, features]`, or one row. After training on a log, a DataFrame or a dict
                of columns.
            arms: the chosen ones, to get only their probabilities: the next log's propensities.
        """
        rows, is_single = self._rows(context)
        chances = self.split(rows)
        if arms is None:
            return chances[0].copy() if is_single else chances
        indices = self._indices(arms)
        if not is_single and len(indices) != len(rows):
            raise InputError(f"There are {len(indices):,} arms for {len(rows):,} rows of context.")
        own = chances[0, indices] if is_single else chances[np.arange(len(rows)), indices]
        return np.asarray(own.reshape(np.shape(arms)))

    def choose(self, count: int | None = None, *, context: Any = None) -> Any:
        """Draw the next pulls, and return one arm or an array of them.

        Args:
            count: how many. By default one, or one for each row of `context`.
            context: as for `probabilities`.
        """
        rows, is_single = self._rows(context)
        size = len(rows) if count is None else checked_number("count", count)
        if not is_single and size != len(rows):
            raise InputError("count cannot apply: one arm is drawn for each row of the context.")
        totals = self.split(rows).cumsum(1)
        draws = self._random.random(size) * totals[:, -1]
        if not is_single:
            return self._names[(totals <= draws[:, None]).sum(1)]
        indices = np.searchsorted(totals[0], draws, side="right")
        return self._arms[indices[0]] if count is None else self._names[indices]

    def update(self, arms: Any, rewards: Any, *, context: Any = None) -> None:
        """Learn from pulls, in any number and order. If one is faulty, raise and change nothing.

        Args:
            arms: the arm of each pull.
            rewards: the reward of each.
            context: the context of each, for a contextual rule.
        """
        indices, rewards = self._indices(arms), np.atleast_1d(finite_numbers("rewards", rewards))
        if rewards.shape != indices.shape:
            raise InputError(f"There are {len(indices):,} arms for {rewards.size:,} rewards.")
        rows, _ = self._rows(context)
        if context is None:
            rows = np.zeros((len(indices), 0))
        if len(rows) != len(indices):
            raise InputError(f"There are {len(indices):,} arms for {len(rows):,} rows of context.")
        if len(indices):
            self.rule.update(rows, indices, rewards)
            self._cached = None

    def add_arm(self, name: Any = None) -> Any:
        """Add the arm `name`, by default a new number, or bring it back. Returns its name."""
        if name is None:
            if not all(isinstance(arm, int) for arm in self._arms):
                raise InputError("The arms have names, so add_arm needs one for the new arm.")
            name = max(self._arms) + 1
        index = self._index_of.get(label(name))
        if index is not None and self._in_play[index]:
            raise InputError(f"There is already an arm {name!r}.")
        self._checked_floor(self._floor, self._in_play.sum() + 1)
        if index is None:
            index, arms = len(self._arms), checked_arms([*self._arms, name])
            self.rule.add_arm()
            self._set_arms(arms, [*self._in_play, True])
        self._in_play[index], self._cached = True, None
        return self._arms[index]

    def remove_arm(self, arm: Any) -> None:
        """Stop choosing `arm`. The others keep their names, and its late rewards are accepted."""
        (index,) = self._indices([arm])
        if not self._in_play[index] or self._in_play.sum() == 1:
            problem = "is the last one" if self._in_play[index] else "was removed before"
            raise InputError(f"Cannot remove arm {arm!r}: it {problem}.")
        self._in_play[index], self._cached = False, None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file. Whatever happens, `path` is then the old file or the whole new one."""
        saving.write(Path(path).expanduser(), *self.state())

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], custom_objects: Mapping[str, Any] | None = None
    ) -> Self:
        """Read what `save` wrote. It runs no code from the file.

        Args:
            path: the file.
            custom_objects: by name, the layers of its encoder that Keras does not have.
        """
        bandit = cls.__new__(cls)
        bandit._restore(*saving.read(Path(path).expanduser()), custom_objects)
        return bandit

    # For the package's own use, as are the attributes `rule` and `columns`.

    def state(self) -> tuple[dict[str, Any], Arrays]:
        """All that it takes to go on, as JSON and as arrays."""
        header = {
            "rule": self._name,
            "options": self.rule.options,
            "arms": self._arms,
            "in_play": self._in_play.tolist(),
            "min_probability": self._floor,
            "columns": None if self.columns is None else [x._asdict() for x in self.columns],
            "seed": self._seed,
            # Without a seed, servers that load the same file must not all make the same draws.
            "random": None if self._seed is None else self._random.bit_generator.state,
        }
        return header, self.rule.state()

    def split(self, rows: np.ndarray, allowed: np.ndarray | None = None) -> np.ndarray:
        """`[N, arms]`, of checked features `[N, D]`, and perhaps the arms `allowed` `[N, arms]`."""
        if allowed is not None:
            pairs = zip(rows, allowed, strict=True)
            return np.vstack([self._split_among(row[None], mask) for row, mask in pairs])
        if "features" in self.rule.options:
            return self._split_among(rows, self._in_play)
        if self._cached is None:
            self._cached = self._split_among(rows, self._in_play)
        return self._cached

    def _split_among(self, rows: np.ndarray, mask: np.ndarray) -> np.ndarray:
        arms = np.flatnonzero(mask)
        chances, step = np.zeros((len(rows), len(self._arms))), _CELLS // len(arms)
        for start in range(0, len(rows), step):
            own = self.rule.probabilities(rows[start : start + step], arms)
            chances[start : start + step, arms] = self._floor + (1 - self._floor * len(arms)) * own
        return chances

    def _read_run(self, folder: RunFolder, custom_objects: Any) -> None:
        if folder.learned_from_log:
            return self._restore(*saving.read(folder.bandit), custom_objects)
        saved = folder.read_policy("final")
        if saving.holds_bandit(saved):
            return self._restore(*saving.state_in(saved.path, saved.arrays), custom_objects)
        if (name := saved.network.network) not in TRAINED_RULES:
            raise InputError(
                f"Bandit cannot serve {folder.path}: it needs a contextual bandit, or a policy "
                "with network=armwise or posterior. Step this one yourself, through tal.load."
            )
        rule = TRAINED_RULES[name].from_checkpoint(saved)
        self._begin(name, list(range(saved.spec.mask_size)), rule)

    def _begin(self, name: str, arms: list[Any], rule: Rule) -> None:
        self._name, self.rule, self._floor = name, rule, 0.0
        self.columns: list[Column] | None = None
        self._noticed: set[str] = set()
        self._set_arms(arms)

    def _set_arms(self, arms: list[Any], in_play: Sequence[bool] | None = None) -> None:
        self._arms = arms
        self._in_play = np.ones(len(arms), bool) if in_play is None else np.array(in_play)
        self._index_of = {label(arm): index for index, arm in enumerate(arms)}
        are_numbers = not any(isinstance(arm, str) for arm in arms)
        self._names = np.array(arms, None if are_numbers else object)
        self._cached = None

    def _restore(self, header: Mapping[str, Any], arrays: Arrays, custom_objects: Any) -> None:
        options = {**header["options"], "custom_objects": custom_objects}
        name, arms = header["rule"], header["arms"]
        self._begin(name, arms, make_rule(name, len(arms), options))
        self.rule.restore(arrays)
        self._in_play[:], self._floor = header["in_play"], header["min_probability"]
        self._seed, self._random = header["seed"], np.random.default_rng()
        if header["random"] is not None:
            self._random.bit_generator.state = header["random"]
        if header["columns"] is not None:
            from tf_agents_lite.bandits.columns import Column

            self.columns = [Column(**column) for column in header["columns"]]

    def _rows(self, context: Any) -> tuple[np.ndarray, bool]:
        """The features `[N, D]`, and whether they are one row that was given by itself."""
        features = self.rule.options.get("features")
        if context is None and not features:
            return np.zeros((1, 0)), True
        if context is None or features is None:
            need = "takes no context" if features is None else "needs a context, as in context=rows"
            raise InputError(f"This {self._name} bandit {need}.")
        if self.columns is not None:
            return self._encoded(context)
        rows = finite_numbers("context", context)
        if rows.ndim not in (1, 2) or rows.shape[-1] != features:
            raise InputError(f"context must have the shape (rows, {features}), not {rows.shape}.")
        return np.atleast_2d(rows), rows.ndim == 1

    def _encoded(self, context: Any) -> tuple[np.ndarray, bool]:
        from tf_agents_lite.bandits import columns, tables

        table = tables.as_table(context, "context")
        rows, notices = columns.encode(self.columns or [], table)
        for name in notices.keys() - self._noticed:
            notice(notices[name])
            self._noticed.add(name)
        return rows, np.ndim(context[next(iter(context.keys()))]) == 0

    def _indices(self, arms: Any) -> np.ndarray:
        if np.ndim(arms) > 1:
            raise InputError("arms must be a flat list, with one entry for each pull.")
        given = np.atleast_1d(arms).tolist()
        index_of = {arm: self._index_of.get(label(arm)) for arm in dict.fromkeys(given)}
        for arm, index in index_of.items():
            if index is None:
                known = listed(map(repr, self._arms[:20]))
                raise InputError(f"There is no arm {arm!r}. The first arms are {known}.")
        return np.array([index_of[arm] for arm in given], int)

    @staticmethod
    def _checked_floor(floor: float, arms: int) -> float:
        if floor * arms > 1:
            raise InputError(f"With {arms} arms, min_probability can be at most 1/{arms}.")
        return floor
