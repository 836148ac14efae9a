"""What a `Bandit` knows and saves: its rule, its arms and how it reads contexts."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from tf_agents_lite.bandits import saving
from tf_agents_lite.bandits.arguments import Arms, GivenArms, checked_counts, finite_numbers
from tf_agents_lite.bandits.contexts import Contexts, Request
from tf_agents_lite.bandits.history import History
from tf_agents_lite.bandits.learned import Learned, trained_rule
from tf_agents_lite.bandits.linear import LinUCB
from tf_agents_lite.bandits.registry import make_rule
from tf_agents_lite.bandits.rule import Pulls
from tf_agents_lite.bandits.seen import Seen, sketches_of
from tf_agents_lite.errors import InputError, counted, notice
from tf_agents_lite.logs.columns import Column, Features, Rows, rows_of
from tf_agents_lite.logs.labels import Name, index_of, paired
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.spaces.saving import spec_from_json, spec_to_json

_CELLS = 20_000  # rows times arms that a rule is asked about at once


class Batch(NamedTuple):
    """Checked pulls, with the arms and the columns that they go by: another writer's may differ."""

    pulls: Pulls
    arms: Arms
    columns: list[Column] | None

    @property
    def size(self) -> int:
        """About how many bytes they take."""
        rows, _, rewards, _ = self.pulls
        return 2 * rewards.nbytes + (rows.values if isinstance(rows, Features) else rows).nbytes


class Campaign:
    """Each of its changes, from `update` to `set_horizon`, happens whole or not at all, and can be
    repeated on what another writer has saved."""

    def __init__(self, name: str, arms: Arms, options: Mapping[str, object]) -> None:
        """`name` and `options` are the rule's."""
        self.rule = rule = make_rule(name, len(arms), options)
        self.name, self.arms, self.floor = name, arms, 0.0
        self.custom_objects = options.get("custom_objects")
        self.contexts = Contexts(rule.features if isinstance(rule, LinUCB) else None)
        self.seen = Seen()
        self.credits = np.zeros(len(arms))  # how many of each arm's pulls have paid late
        self.arm_columns: list[Column] | None = None  # by which the arms' features are read
        self.folder: RunFolder | None = None  # of its run, if that learned from a log
        # Without a context, the split of so many pulls holds until the next change.
        self._splits: dict[int | None, np.ndarray] = {}

    @classmethod
    def of_rule(cls, name: str, arms: GivenArms, options: Mapping[str, object]) -> Self:
        if options.get("arm_features") is None:
            return cls(name, Arms(arms), options)
        from tf_agents_lite.logs.items import read_items  # which needs pandas

        items = read_items(options["arm_features"], arms)
        options = {**options, "arm_features": items.features.shape[1]}
        options.setdefault("features", 0)
        campaign = cls(name, Arms(items.names), options)
        campaign.contextual.describe_arms(range(len(items.names)), items.features)
        campaign.arm_columns = items.columns
        for warning in items.warnings:
            notice(warning)
        return campaign

    @classmethod
    def of_run(cls, folder: RunFolder, given: GivenArms, objects: object) -> Self:
        arms = None if given is None else Arms(given)
        if folder.learned_from_log:
            if arms:
                raise InputError("arms cannot apply: this run has their names from its log.")
            campaign = cls.restored(saving.read(folder.bandit).state, objects)
            campaign.folder = folder
            return campaign
        saved = folder.read_policy("final")
        if not saving.holds_bandit(saved):  # it treats all arms alike, so it takes any number
            name, options, arrays = trained_rule(saved)
            campaign = cls(name, arms or Arms(saved.spec.mask_size), options)
            campaign.rule.restore(History(len(campaign.arms)).state() | arrays)
            return campaign
        campaign = cls.restored(saving.state_in(saved.path, saved.arrays), objects)
        if arms and len(arms) != len(campaign.arms):
            raise InputError(f"This run learned about {len(campaign.arms)} arms, not {len(arms)}.")
        campaign.arms, campaign.contexts.spec = arms or campaign.arms, saved.spec
        return campaign

    @classmethod
    def restored(cls, state: saving.State, objects: object) -> Self:
        header, arrays = state
        options = header["options"] | {"custom_objects": objects}
        campaign = cls(header["rule"], Arms(header["arms"], header["in_play"]), options)
        campaign.rule.restore(arrays)
        campaign.seen.restore(arrays)
        campaign.credits = arrays.get("credits", campaign.credits)
        campaign.contexts.available_column = header["available_column"]
        campaign.floor = header["min_probability"]
        if header["columns"] is not None:
            campaign.contexts.columns = [Column(**column) for column in header["columns"]]
        if header["arm_columns"]:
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
        credits = {"credits": self.credits} if self.credits.any() else {}
        return header, self.rule.state() | self.seen.state() | credits

    @property
    def contextual(self) -> LinUCB:
        """The rule, where it is known to take features."""
        assert isinstance(self.rule, LinUCB)
        return self.rule

    def untaught(self) -> "Campaign":
        """One with the same rule, arms and floor, which has learned nothing."""
        options = self.rule.options | {"custom_objects": self.custom_objects}
        fresh = Campaign(self.name, Arms(self.arms.names, self.arms.in_play), options)
        fresh.floor = self.floor
        if self.arm_columns:
            fresh.contextual.arrays["arm_features"] = self.contextual.arrays["arm_features"]
        return fresh

    def split(self, rows: Rows, mask: np.ndarray | None, count: int | None) -> np.ndarray:
        """The chances `[N, arms]` for features `[N, D]` and available arms `[N, arms]`, where
        `count` pulls are chosen at once. With no count, each is chosen by itself."""
        if mask is None and self.contexts.features is None:
            if count not in self._splits:
                self._splits = {count: self._split_among(rows[:1], self.arms.in_play[None], count)}
            return self._splits[count].repeat(len(rows), 0)
        chances = np.zeros((len(rows), len(self.arms)))
        allowed = self.arms.in_play & (np.ones(chances.shape, bool) if mask is None else mask)
        if not (has_arms := allowed.any(1)).all():
            raise InputError(f"No arm in play is available in row {has_arms.argmin() + 1}.")
        for start in range(0, len(rows), step := _CELLS // len(self.arms)):
            part = slice(start, start + step)
            chances[part] = self._split_among(rows[part], allowed[part], count)
        return chances

    def checked_pulls(
        self, arms: ArrayLike, rewards: object, counts: object, context: object
    ) -> Batch:
        if (rows := index_of(context)) is None:
            rows = index_of({"arms": arms})
        arms, rewards, counts = paired(rows, {"arms": arms, "rewards": rewards, "counts": counts})
        indices = self.arms.indices(arms)
        rewards = self.arms.in_order(indices, rows, "rewards", rewards)
        counts = self.arms.in_order(indices, rows, "counts", counts)
        # A copy, as the caller may reuse its array.
        numbers = np.array(finite_numbers("rewards", rewards), ndmin=1)
        if numbers.shape != indices.shape:
            raise InputError(f"There are {len(indices):,} arms for {numbers.size:,} rewards.")
        request = self.contexts.read(context)
        if context is None:
            request = Request(np.zeros((len(indices), 0)), is_single=False)
        request.check_rows(len(indices))
        pulls = Pulls(request.rows, indices, numbers)
        if counts is not None:
            sizes = checked_counts(counts, numbers)
            (kept,) = sizes.nonzero()
            pulls = Pulls(rows_of(request.rows, kept), indices[kept], numbers[kept], sizes[kept])
        return Batch(pulls, self.arms, request.columns)

    def checked_features(self, features: object, is_new: bool) -> np.ndarray | None:
        """`[K]`, of an arm that is to be added."""
        if features is None:
            if self.arm_columns and is_new:
                raise InputError("The arms have features, so add_arm needs features= too.")
            return None
        if not self.arm_columns:
            raise InputError("features cannot apply: this bandit was made without arm_features.")
        from tf_agents_lite.logs.items import item_features  # which needs pandas

        return item_features(self.arm_columns, features)

    def update(self, batch: Batch) -> None:
        if len(batch.pulls.arms):
            self.rule.update(pulls := self._aligned(batch))
            if self.contexts.features is not None:
                self.seen.add_pulls(pulls)
            self.contexts.columns, self._splits = self.contexts.columns or batch.columns, {}

    def credit(self, batch: Batch) -> None:
        late = self._aligned(batch).evidence()
        late = late.take(late.rewards.nonzero()[0])
        credits = self.credits + np.bincount(late.arms, late.weights, len(self.arms))
        for arm in np.flatnonzero(credits > (pulls := self.rule.pulls()).round()):
            raise InputError(
                f"Arm {self.arms.names[arm]!r} has had {counted(round(pulls[arm]), 'pull')}, and "
                f"this would credit {credits[arm]:,.0f}. Give update each pull first, and "
                "credit it once."
            )
        if len(late.arms):
            self.rule.credit(late)
            if self.contexts.features is not None:
                self.seen.add(sketches_of(*late[:4]), are_new=False)
            self.credits, self._splits = credits, {}

    def add_arm(self, name: Name, features: np.ndarray | None = None) -> None:
        if (index := self.arms.find(name)) is not None:
            self._set_in_play(index, True)
        else:
            index, arms = len(self.arms), Arms([*self.arms.names, name], [*self.arms.in_play, True])
            _check_floor(self.floor, arms.in_play)
            self.rule.add_arm()
            self.arms, self.credits, self._splits = arms, np.append(self.credits, 0), {}
        if features is not None:
            self.contextual.describe_arms([index], features[None])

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

    def set_horizon(self, horizon: int | None) -> None:
        if not isinstance(self.rule, Learned):
            raise InputError(f"horizon cannot be changed under {self.name}. Make a new Bandit.")
        self.rule.horizon, self._splits = horizon, {}

    def _aligned(self, batch: Batch) -> Pulls:
        rows, indices, rewards, counts = batch.pulls
        if batch.arms is not self.arms:
            indices = self.arms.indices(batch.arms.array)[indices]
        return Pulls(self.contexts.aligned(rows, batch.columns), indices, rewards, counts)

    def _set_in_play(self, index: int, is_in_play: bool) -> None:
        in_play = self.arms.in_play.copy()
        in_play[index] = is_in_play
        if not in_play.any():
            raise InputError(f"Cannot remove arm {self.arms.names[index]!r}: it is the last one.")
        _check_floor(self.floor, in_play)
        self.arms.in_play, self._splits = in_play, {}

    def _split_among(self, rows: np.ndarray, allowed: np.ndarray, count: int | None) -> np.ndarray:
        chances = self.rule.probabilities(rows, allowed, count)
        if not self.floor:
            return chances
        floors = self.floor * allowed
        return floors + (1 - floors.sum(1, keepdims=True)) * chances


def _check_floor(floor: float, in_play: np.ndarray) -> None:
    if floor * (arms := in_play.sum()) > 1:
        raise InputError(f"With {arms} arms, min_probability can be at most 1/{arms}.")
