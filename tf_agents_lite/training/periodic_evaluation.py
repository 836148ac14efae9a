"""Evaluation during training, which keeps the best policy."""

import contextlib
import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.data import COST, CollectPolicy
from tf_agents_lite.envs import assignments
from tf_agents_lite.envs.definition import EPISODE_CAP, EnvDefinition
from tf_agents_lite.envs.host.recording import recorded
from tf_agents_lite.envs.requests import Request
from tf_agents_lite.errors import InputError, notice
from tf_agents_lite.ops.means import Mean, are_clearly_above
from tf_agents_lite.policies.collect_policy import ActorPolicy
from tf_agents_lite.policies.match import Match, for_every_seat, returns_by_side
from tf_agents_lite.policies.random_policy import RandomPolicy
from tf_agents_lite.runs.checkpoints import Header
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.verdict import Verdict, should_sample
from tf_agents_lite.spaces import Arrays
from tf_agents_lite.training.base_runner import BaseRunner
from tf_agents_lite.training.evaluation import Evaluator, Scores, chunk_steps

# Shares of the training steps. Counting steps, not seconds, keeps `best` repeatable.
SHARE = 0.04  # what evaluations are planned to take
_MOST_SHARE = 0.06  # where one whose episodes run long is abandoned


@dataclasses.dataclass
class EvaluationState:
    last_update: int = 0
    steps_spent: int = 0
    last_cost: int = 0
    stochastic: bool = False  # sampled actions played better than the most likely
    task_step: int = 0  # the step at which the user last changed the environments
    is_best_outdated: bool = False  # it was scored before the evaluation's own last changed
    best_step: int = 0
    assigned: assignments.Assigned = dataclasses.field(default_factory=dict)  # through `eval_envs`


class PeriodicEvaluator:
    def __init__(self, runner: BaseRunner, folder: RunFolder, state: EvaluationState) -> None:
        settings, env_def = runner.settings, runner.env_def
        self.state = state
        best, limit = None if state.is_best_outdated else folder.best_header(), settings.max_cost
        self.best = best.score if best else None
        self.best_verdict: Verdict | None = None  # with a `cost_limit`
        if best and best.cost and self.best is not None and limit is not None:
            self.best_verdict = Verdict(self.best, Mean(*best.cost), limit)
        # Training holds the sampled actions to the limit, and the most likely ones are untried.
        state.stochastic |= limit is not None and not (state.last_update or settings.is_offline)
        self._played: dict[bool, Scores] = {}  # in the last evaluation, by whether it sampled
        self._cost_spread = 0.0  # of the training episodes before it
        requests = assignments.as_requests(state.assigned)
        assignments.mention_lost(state.assigned.keys() - {batch[0].name for batch in requests})
        # With the requests so far, for any further copies.
        self.env_def = dataclasses.replace(env_def, requests=requests)
        self._runner, self._settings, self._actor = runner, settings, runner.actor
        # XLA would take longer to compile these few steps than it could save. Scores are those of
        # float32, which `eval` and exports use.
        self._compute = dataclasses.replace(runner.compute, xla=False, bfloat16=False)
        self._folder = folder
        self._evaluator: Evaluator | None = None
        self._sampler: Evaluator | None = None  # in the same copies
        self._has_no_copies = False
        self._per_trial = settings.network_settings.episodes_per_trial
        self._episodes = self._for_every_seat(settings.eval_episodes) * self._per_trial
        in_graph = settings.env_backend == "graph"
        most = 1024 if in_graph else settings.num_processes
        self._size = self._for_every_seat(min(settings.eval_episodes, most))
        self._least_cost = (env_def.fixed_size or self._size) * chunk_steps(env_def, in_graph)

    @property
    def unasked_steps(self) -> int:
        """A bound on the steps of evaluations that were not asked for, `warm_up` included."""
        if self._settings.eval_interval is not None and not self._settings.is_offline:
            return 0
        may_warm_up = self._settings.env_backend == "graph" and self.state.steps_spent
        return self.state.steps_spent + (self._least_cost if may_warm_up else 0)

    def is_due(self, update: int, mean_length: float | None, is_last: bool) -> bool:
        """Asked at each logging point and each multiple of `eval_interval`."""
        interval, since = self._settings.eval_interval, update - self.state.last_update
        if interval == 0 or since == 0 or self._has_no_copies:
            return False
        if interval is not None:
            return is_last or update % interval == 0
        is_soon = since < min(self._settings.total_updates / 10, update / 2)
        if mean_length is None or (is_soon and not is_last):
            return False
        ways = 1 if self._settings.max_cost is None else 2  # of acting, that are always played
        cost = max(ways * max(self._episodes * mean_length, self._least_cost), self.state.last_cost)
        allowance = SHARE * update * self._settings.rollout_size
        needed = cost if is_last else 2 * cost  # reserve the final evaluation
        return self.state.steps_spent + needed <= allowance

    def warm_up(self) -> None:
        """Trace now, if the run will evaluate and extra play changes nothing.

        In-graph environments and our own layers are pure. The user's encoder may not be.
        """
        settings = self._settings
        is_pure = settings.env_backend == "graph" and not settings.network_settings.has_own_encoder
        is_coming = self.is_due(settings.total_updates, self.env_def.spec.time_limit, is_last=True)
        if is_pure and is_coming and self._has_copies():
            self.copies().warm_up()

    def _has_copies(self) -> bool:
        """Make the environments to play in. If there can be none, say so once."""
        try:
            self.copies()
        except InputError as error:
            self._has_no_copies = True
            notice(
                f"{error} So the policy is not evaluated while it trains, and there is no best "
                "checkpoint. Evaluate the final one afterwards."
            )
        return not self._has_no_copies

    def copies(self) -> Evaluator:
        if self._evaluator is None:
            if self.env_def.is_shared:
                raise InputError("Training uses the only copy of the environment.")
            try:
                self._evaluator = self._make(self.env_def, self._size, self._settings.env_backend)
            except Exception as error:  # a simulator may allow only so many at once
                cause = str(error).partition("\n")[0].rstrip(".")
                raise InputError(f"No further environment could be made ({cause}).") from error
        return self._evaluator

    def request(self, requests: Sequence[Request]) -> list[object]:
        """Have each copy answer its own request. Copies made later get those that change it."""
        env = self.copies().env
        changes, answers = env.changes, env.request(requests)
        if env.changes > changes:
            self.env_def = self.env_def.with_requests(requests)
            self.state.assigned = self.state.assigned | env.assigned
            self.best, self.best_verdict, self.state.is_best_outdated = None, None, True
            self._played = {}
            self.state.task_step = self._runner.steps
        return answers

    def run(self, mean_length: float | None, training: Arrays) -> Arrays | None:
        """Play the same episodes as always, and return their totals, or None if abandoned.

        They are of the most likely actions, unless sampled ones are clearly better, or keep a
        `cost_limit` better. `training` holds the totals of the latest training episodes.
        """
        if not self._has_copies():
            return None
        settings, state = self._settings, self.state
        limit, spent_before = self.env_def.spec.time_limit or EPISODE_CAP, state.steps_spent
        # A greedy policy can get stuck where the sampling one never does.
        cap = min(limit, max(1000, math.ceil(10 * (mean_length or 0))))
        scores = self._play(self.copies(), cap)
        self._played, costs = {}, training.get(COST, ())
        self._cost_spread = float(np.std(costs)) if len(costs) else 0.0
        if scores is not None:
            greedy = self._played[False] = scores
            state.stochastic = False
            if self._may_sample_better(greedy.totals["return"], training["return"]):
                self._sampler = self._sampler or self.copies().for_policy(ActorPolicy(self._actor))
                sampled = self._play(self._sampler, cap)
                if sampled is not None:
                    self._played[True] = sampled
                    if self._samples_better(greedy, sampled):
                        scores, state.stochastic = sampled, True
                elif settings.max_cost is not None:  # nothing shows that the likeliest are safe
                    scores, state.stochastic = None, True
        state.last_update, state.last_cost = self._runner.updates, state.steps_spent - spent_before
        if scores is None:
            return None
        if settings.plays_against_itself:
            envs = scores.trials % self.copies().env.size
            _, scores.totals["return"], _ = returns_by_side(self.env_def.spec, scores.totals, envs)
        if settings.eval_clips != "none":
            self._record(cap)
        return scores.totals

    def present_scores(self, stochastic: bool) -> Scores | None:
        """Return those of the last evaluation, if it played the present policy in that way."""
        is_present = self.state.last_update == self._runner.updates
        return self._played.get(stochastic) if is_present else None

    def keep_if_best(self, score: float, header: Header) -> None:
        """Take the policy that `run` has just played. On a tie, the longer-trained one is kept."""
        stochastic, limit = self.state.stochastic, self._settings.max_cost
        if limit is None:
            if self.best is None or score >= self.best:
                self._keep(score, stochastic, header)
            return
        if self._played[stochastic].capped:  # only a part of those episodes' costs is known
            return
        verdict = Verdict.of(self._played[stochastic].totals, limit, self._cost_spread)
        if self.best_verdict is None or verdict.rank >= self.best_verdict.rank:
            self._keep(score, stochastic, header, verdict)

    def keep_final_if_best(self, verdict: Verdict, stochastic: bool, header: Header) -> None:
        """The final policy was not picked from many, so it need not keep the limit clearly."""
        if (best := self.best_verdict) is None and self._settings.eval_interval == 0:
            return
        if best is None or (verdict.keeps_limit, *verdict.rank[1:]) >= best.rank:
            self._keep(verdict.score, stochastic, header, verdict)

    def close(self) -> None:
        if self._evaluator is not None:
            self._evaluator.close()

    def _keep(
        self, score: float, stochastic: bool, header: Header, verdict: Verdict | None = None
    ) -> None:
        step, cost = self._runner.steps, verdict.cost if verdict else None
        weights = {name: weight.numpy() for name, weight in self._actor.weights.items()}
        best = dataclasses.replace(header, step=step, score=score, stochastic=stochastic, cost=cost)
        self._folder.save_best(best, weights)
        self.best, self.best_verdict = score, verdict
        self.state.is_best_outdated, self.state.best_step = False, step

    def _play(self, evaluator: Evaluator, cap: int) -> Scores | None:
        """Return None if the episodes did not end within the steps that evaluation may take."""
        most = math.inf if self._settings.eval_interval else _MOST_SHARE * self._runner.steps
        left = most - self.state.steps_spent
        if left < self._least_cost:
            return None
        scores = evaluator.play(self._episodes, self._per_trial, cap, most_steps=left)
        self.state.steps_spent += scores.steps
        return scores if scores.is_complete else None

    def _may_sample_better(self, greedy: np.ndarray, training: np.ndarray) -> bool:
        """Training samples its actions, so its returns tell when that is worth trying."""
        if self._settings.plays_against_itself or not self._settings.learns_from_reward:
            return False  # what it earns in training is no measure of these
        if self._settings.is_offline or self._settings.max_cost is not None:
            return True
        return are_clearly_above(training, greedy)

    def _samples_better(self, greedy: Scores, sampled: Scores) -> bool:
        if (limit := self._settings.max_cost) is not None:
            totals = (greedy.totals, sampled.totals)
            return bool(greedy.capped) or should_sample(*totals, limit, self._cost_spread)
        return are_clearly_above(sampled.totals["return"], greedy.totals["return"])

    def _for_every_seat(self, count: int) -> int:
        is_match = self._settings.plays_against_itself
        return for_every_seat(count, self.env_def.spec) if is_match else count

    def _make(
        self, env_def: EnvDefinition, copies: int, backend: str, stochastic: bool = False
    ) -> Evaluator:
        settings = dataclasses.replace(self._settings, num_processes=copies, env_backend=backend)
        seed = derive_seed(settings.seed, "validation")
        policy: CollectPolicy = ActorPolicy(self._actor, stochastic)
        if settings.plays_against_itself:  # which says nothing of its strength
            policy = Match(env_def.spec, policy, RandomPolicy(env_def.spec, self._actor.settings))
        return Evaluator(env_def, settings, policy, seed, self._compute)

    def _record(self, cap: int) -> None:
        name = f"step_{self._runner.steps}.{self._settings.eval_clips}"
        env_def = recorded(self.env_def, episodes=1, video=self._folder.path / "clips" / name)
        with contextlib.closing(self._make(env_def, 1, "gymnasium", self.state.stochastic)) as one:
            one.play(1, cap=cap)
