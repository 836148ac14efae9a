"""What a `Bandit` knows and saves: its rule, its arms and how it reads contexts."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from tf_agents_lite.bandits import saving
from tf_agents_lite.bandits.arguments import checked_counts, finite_numbers
from tf_agents_lite.bandits.arms import Arms
from tf_agents_lite.bandits.contexts import Contexts, Request
from tf_agents_lite.bandits.contextual import ContextualRule
from tf_agents_lite.bandits.registry import RULES, make_rule, trained_rule
from tf_agents_lite.bandits.rule import Rule
from tf_agents_lite.bandits.seen import Seen, sketches_of
from tf_agents_lite.errors import InputError, listed, notice, suggest
from tf_agents_lite.logs.columns import Column, Features, Rows
from tf_agents_lite.logs.indexes import index_of, paired
from tf_agents_lite.logs.labels import Name
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.spaces.saving import spec_from_json, spec_to_json

_CELLS = 20_000  # rows times arms that a rule is asked about at once

Objects = Mapping[str, Any] | None  # Keras's `custom_objects`


class Pulls(NamedTuple):
    """Checked pulls. They go by the arms' names, since another writer's indices may differ."""

    arms: Arms
    indices: np.ndarray  # `[N]`, into `arms`
    rewards: np.ndarray  # `[N]`
    counts: np.ndarray | None  # `[N]`, if each reward is the total of so many pulls
    request: Request

    @property
    def size(self) -> int:
        """About how many bytes they take."""
        rows = self.request.rows
        return (
            2 * self.rewards.nbytes + (rows.values if isinstance(rows, Features) else rows).nbytes
        )


class Campaign:
    """Its changes (`update`, `credit`, `add_arm`, `remove_arm` and `set_floor`) happen whole or not
    at all, and can be repeated on what another writer has saved."""

    def __init__(self, name: str, rule: Rule, arms: Arms) -> None:
        self.name, self.rule, self.arms, self.floor = name, rule, arms, 0.0
        self.contexts = Contexts(rule.options.get("features"))
        self.seen = Seen(is_kept=self.contexts.features is not None)
        self.arm_columns: list[Column] | None = None  # by which the arms' features are read
        self.folder: RunFolder | None = None  # of the run that it was made from
        # Without a context, the split of so many pulls holds until the next change.
        self._splits: dict[int | None, np.ndarray] = {}

    @classmethod
    def of(
        cls,
        rule: Any,
        arms: int | Sequence[Any] | None,
        options: dict[str, Any],
        seed: int | None,
        objects: Objects,
    ) -> "Campaign":
        """A new one, from the arguments of `Bandit`."""
        if rule is None:
            rule = "lints" if options.keys() & {"features", "arm_features"} else "learned"
        if isinstance(rule, str) and rule in RULES:
            if options.get("arm_features") is not None:
                return cls._of_items(rule, arms, options | {"seed": seed})
            named = Arms(arms)
            return cls(rule, make_rule(rule, len(named), options | {"seed": seed}), named)
        folder = getattr(rule, "directory", rule)
        if not isinstance(folder, str | os.PathLike) or not Path(folder).expanduser().exists():
            hint = suggest(str(rule), RULES) or f" The rules are {listed(RULES)}."
            raise InputError(f"{rule!r} is neither a rule nor a run's folder.{hint}")
        if Path(folder).expanduser().is_file():
            raise InputError(f"{folder} is a file. Open a saved bandit with Bandit.load.")
        if options:
            raise InputError(f"{listed(options)} cannot apply: a run has its own.")
        campaign = cls._of_run(RunFolder(folder), None if arms is None else Arms(arms), objects)
        campaign.folder = RunFolder(folder)
        return campaign

    @classmethod
    def restored(cls, state: saving.State, objects: Objects) -> "Campaign":
        header, arrays = state
        name, arms = header["rule"], Arms(header["arms"], header["in_play"])
        options = {**header["options"], "custom_objects": objects}
        campaign = cls(name, make_rule(name, len(arms), options), arms)
        campaign.rule.restore(arrays)
        campaign.seen.restore(arrays)
        campaign.contexts.available_column = header.get("available_column")
        campaign.floor = header["min_probability"]
        if header["columns"] is not None:
            campaign.contexts.columns = [Column(**column) for column in header["columns"]]
        if header.get("arm_columns"):
            campaign.arm_columns = [Column(**column) for column in header["arm_columns"]]
        if header["spec"] is not None:
            campaign.contexts.spec = spec_from_json(header["spec"])
        return campaign

    def state(self) -> saving.State:
        columns, spec = self.contexts.columns, self.contexts.spec
        header = {
            "rule": self.name,
            "options": self.rule.options,
            "arms": self.arms.names,
            "in_play": self.arms.in_play.tolist(),
            "min_probability": self.floor,
            "columns": None if columns is None else [column._asdict() for column in columns],
            "arm_columns": [column._asdict() for column in self.arm_columns or []],
            "available_column": self.contexts.available_column,
            "spec": None if spec is None else spec_to_json(spec),
        }
        return header, self.rule.state() | self.seen.state()

    def request(self, context: Any, available: Any) -> Request:
        """Check a context, and give each of its rows a mask if only some arms are available."""
        request, spec = self.contexts.read(context), self.contexts.spec
        masks = self.contexts.masks(self.arms, context, request, available)
        if not masks and spec and spec.masked:
            raise InputError(
                "This bandit learned under an action_mask. Give the mask as available=, or the "
                "whole observation with its action_mask as context=."
            )
        if not masks:
            return request
        if context is None and masks[0].ndim == 2:
            request = Request(np.zeros((len(masks[0]), 0)), is_single=False)
        rows = len(request.rows)
        if masks[-1].ndim == 2 and len(masks[-1]) != rows:
            raise InputError(f"available has {len(masks[-1]):,} rows, and context {rows:,}.")
        shape = (rows, len(self.arms))
        return request._replace(mask=np.broadcast_to(masks[0] & masks[-1], shape))

    def split(self, rows: Rows, mask: np.ndarray | None, count: int | None) -> np.ndarray:
        """The chances `[N, arms]` for features `[N, D]` and available arms `[N, arms]`, where
        `count` pulls are chosen at once. With no count, each is chosen by itself."""
        if mask is None and self.contexts.features is None:
            if count not in self._splits:
                self._splits = {count: self._split_among(rows[:1], self.arms.in_play[None], count)}
            return self._splits[count].repeat(len(rows), 0)
        chances = np.zeros((len(rows), len(self.arms)))
        allowed = np.broadcast_to(
            self.arms.in_play & (True if mask is None else mask), chances.shape
        )
        if not (has_arms := allowed.any(1)).all():
            raise InputError(f"No arm in play is available in row {has_arms.argmin() + 1}.")
        for start in range(0, len(rows), step := _CELLS // len(self.arms)):
            part = slice(start, start + step)
            chances[part] = self._split_among(rows[part], allowed[part], count)
        return chances

    def checked_pulls(
        self, arms: ArrayLike, rewards: ArrayLike, counts: ArrayLike | None, context: Any
    ) -> Pulls:
        given = {"arms": arms, "rewards": rewards, "counts": counts}
        arms, rewards, counts = paired(index_of(context), given)
        indices, numbers = self.arms.indices(arms), finite_numbers("rewards", rewards)
        numbers = np.array(numbers, ndmin=1)  # a copy, as the caller may reuse its array
        if numbers.shape != indices.shape:
            raise InputError(f"There are {len(indices):,} arms for {numbers.size:,} rewards.")
        request = self.contexts.read(context)
        if context is None:
            request = Request(np.zeros((len(indices), 0)), is_single=False)
        request.check_rows(len(indices))
        if counts is None:
            return Pulls(self.arms, indices, numbers, None, request)
        counts = checked_counts(counts, numbers)
        if not counts.all():
            kept = counts.nonzero()[0]
            indices, numbers, counts = indices[kept], numbers[kept], counts[kept]
            request = request._replace(rows=request.rows[kept])
        return Pulls(self.arms, indices, numbers, counts, request)

    def update(self, pulls: Pulls) -> None:
        if len(pulls.indices):
            self.rule.update(*(aligned := self._aligned(pulls)), pulls.counts)
            if self.seen.is_kept:
                self.seen.add_pulls(*aligned, pulls.counts)
            self.contexts.columns, self._splits = self.contexts.columns or pulls.request.columns, {}

    def credit(self, pulls: Pulls) -> None:
        if len(pulls.indices):
            self.rule.credit(*(aligned := self._aligned(pulls)))
            if self.seen.is_kept:
                self.seen.add(sketches_of(*aligned, np.ones(len(pulls.indices))), are_new=False)
            self._splits = {}

    def checked_features(self, features: Any, is_new: bool) -> np.ndarray | None:
        """`[K]`, of an arm that is to be added."""
        if features is None:
            if self.arm_columns and is_new:
                raise InputError("The arms have features, so add_arm needs features= too.")
            return None
        if not self.arm_columns:
            raise InputError("features cannot apply: this bandit was made without arm_features.")
        from tf_agents_lite.logs.items import item_features  # which needs pandas

        return item_features(self.arm_columns, features)

    def add_arm(self, name: Name, features: np.ndarray | None = None) -> None:
        if (index := self.arms.find(name)) is not None:
            self._set_in_play(index, True)
        else:
            index, arms = len(self.arms), Arms([*self.arms.names, name], [*self.arms.in_play, True])
            _check_floor(self.floor, arms.in_play)
            self.rule.add_arm()
            self.arms, self._splits = arms, {}
        if features is not None:
            cast(ContextualRule, self.rule).describe_arms([index], features[None])

    def add_numbered_arm(self, number: int, features: np.ndarray | None = None) -> None:
        if self.arms.find(number) is not None:
            raise InputError(
                f"Another writer has added an arm {number} too, which may be another one. Give new "
                "arms names, or add them within Bandit.open. Save this bandit under another name."
            )
        self.add_arm(number, features)

    def remove_arm(self, name: Name) -> None:
        self._set_in_play(self.arms.indices([name])[0], False)

    def set_floor(self, floor: float) -> None:
        _check_floor(floor, self.arms.in_play)
        self.floor, self._splits = floor, {}

    @classmethod
    def _of_items(cls, name: str, arms: Any, options: dict[str, Any]) -> "Campaign":
        from tf_agents_lite.logs.items import read_items  # which needs pandas

        items = read_items(options["arm_features"], arms)
        options = {"arm_features": items.features.shape[1], "features": 0} | {
            option: value for option, value in options.items() if option != "arm_features"
        }
        campaign = cls(name, make_rule(name, len(items.names), options), Arms(items.names))
        cast(ContextualRule, campaign.rule).describe_arms(range(len(items.names)), items.features)
        campaign.arm_columns = items.columns
        for warning in items.warnings:
            notice(warning)
        return campaign

    @classmethod
    def _of_run(cls, folder: RunFolder, arms: Arms | None, objects: Objects) -> "Campaign":
        if folder.learned_from_log:
            if arms:
                raise InputError("arms cannot apply: this run has their names from its log.")
            return cls.restored(saving.read(folder.bandit).state, objects)
        saved = folder.read_policy("final")
        if not saving.holds_bandit(saved):  # it treats all arms alike, so it takes any number
            arms = arms or Arms(saved.spec.mask_size)
            return cls(*trained_rule(saved, len(arms)), arms)
        campaign = cls.restored(saving.state_in(saved.path, saved.arrays), objects)
        if arms and len(arms) != len(campaign.arms):
            raise InputError(f"This run learned about {len(campaign.arms)} arms, not {len(arms)}.")
        campaign.arms, campaign.contexts.spec = arms or campaign.arms, saved.spec
        return campaign

    def _aligned(self, pulls: Pulls) -> tuple[Rows, np.ndarray, np.ndarray]:
        indices = pulls.indices
        if pulls.arms is not self.arms:
            indices = self.arms.indices(pulls.arms.array)[indices]
        return self.contexts.aligned(pulls.request), indices, pulls.rewards

    def _set_in_play(self, index: int, is_in_play: bool) -> None:
        in_play = self.arms.in_play.copy()
        in_play[index] = is_in_play
        if not in_play.any():
            raise InputError(f"Cannot remove arm {self.arms.names[index]!r}: it is the last one.")
        _check_floor(self.floor, in_play)
        self.arms.in_play, self._splits = in_play, {}

    def _split_among(self, rows: np.ndarray, allowed: np.ndarray, count: int | None) -> np.ndarray:
        chances = self.rule.probabilities_among(rows, allowed, count)
        if not self.floor:
            return chances
        floors = self.floor * allowed
        return np.asarray(floors + (1 - floors.sum(1, keepdims=True)) * chances)


def _check_floor(floor: float, in_play: np.ndarray) -> None:
    if floor * (arms := in_play.sum()) > 1:
        raise InputError(f"With {arms} arms, min_probability can be at most 1/{arms}.")
