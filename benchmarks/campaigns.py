"""The shipped bandit policy, played through `tal.Bandit`, against Thompson sampling that is told
the prior. The policy was tuned on campaigns and plays of other seeds."""

import dataclasses
import functools
import math
import os
import time
from collections.abc import Callable, Iterator

import numpy as np
from common import Result, once, print_table, run_parts
from scipy import stats

import tf_agents_lite as tal

SEED = int(os.getenv("SEED", "2029"))
PLAYS, ROUND = int(os.getenv("PLAYS", "1000")), 100  # results are kept after each round
# To save time, `forty` may merge the bandit's batches until they are this share of its pulls so
# far. Thompson sampling still learns after every batch.
MERGED = float(os.getenv("MERGED", "0"))
SIGMA = 1.2  # of the log of an order's amount


@dataclasses.dataclass(frozen=True)
class Campaign:
    """Five arms from Beta(6, 194) and 28 days of 2,000 pulls, unless stated."""

    arms: int = 5
    prior: tuple[float, float] = (6, 194)
    batches: int = 28
    batch: int = 2000
    horizon: float = 1.0  # as stated, over the true one; 0 if it is left out
    change: str = ""
    is_revenue: bool = False
    delay: float = 0.0  # the mean, in batches, of a conversion's
    merged: float = 0.0

    def rates(self, random: np.random.Generator) -> np.ndarray:
        """`[batches, arms]`, NaN where an arm has not come yet."""
        rates = np.tile(random.beta(*self.prior, self.arms), (self.batches, 1))
        first, days = rates[0].copy(), np.arange(self.batches)[:, None]
        match self.change:
            case "triple":
                rates *= 3
            case "drift":
                rates *= np.exp(random.normal(0, 0.05, rates.shape).cumsum(0))
            case "swap":
                rates[10:, [first.argmax(), first.argmin()]] = first.min(), first.max()
            case "new":
                rates = np.hstack([rates, np.where(days < 14, np.nan, 1.3 * first.max())])
            case "new among 9%":
                rates = np.hstack([0 * rates + 0.09, np.where(days < 7, np.nan, 0.15)])
            case "rise" | "fall":
                rates *= 3 ** (days / self.batches * (1 if self.change == "rise" else -1))
            case "weekends":
                rates *= np.where(days % 7 > 4, 1.5, 1)
        return rates


CONDITIONS = {
    "As stated": Campaign(),
    "No horizon": Campaign(horizon=0),
    "Rates three times the prior": Campaign(change="triple"),
    "Twice as long": Campaign(batches=56, horizon=0.5),
    "Drift of 5% a day": Campaign(change="drift"),
    "Best and worst swap on day 10": Campaign(change="swap"),
    "An arm 30% above the best is added on day 14": Campaign(change="new"),
    "Revenue": Campaign(is_revenue=True),
    "Rates of 9%, and a 15% arm is added on day 7": Campaign(change="new among 9%"),
    "All rates rise to three times": Campaign(change="rise"),
    "All rates fall to a third": Campaign(change="fall"),
    "All rates are half higher at weekends": Campaign(change="weekends"),
    "Conversions come 3 days late on average": Campaign(delay=3),
    "1,000 arms, 28 days of 20,000": Campaign(arms=1000, batch=20_000),
}


def drawn_campaigns() -> Iterator[Campaign]:
    """Everything is log-uniform. The rates' standard deviation is 7% to 70% of their mean."""
    random = np.random.default_rng(SEED)
    ranges = np.log([(2, 51), (0.001, 0.5), (10, 1001), (1e3, 1e7), (2, 100)])
    for arms, rate, batches, pulls, shape in np.exp(random.uniform(*ranges.T, (40, 5))):
        prior = (shape, shape * (1 - rate) / rate)
        yield Campaign(
            int(arms), prior, int(batches), math.ceil(pulls / int(batches)), merged=MERGED
        )


def played(
    campaign: Campaign, rates: np.ndarray, random: np.random.Generator, **options: float
) -> Iterator[tuple[tal.Bandit, int, np.ndarray]]:
    """Yields the bandit after each batch, the batch's number, and the arms' pulls in it."""
    horizon = round(campaign.horizon * campaign.batches * campaign.batch) or None
    bandit = tal.Bandit(arms=campaign.arms, horizon=horizon, **options)
    arms, waiting = np.arange(campaign.arms), np.zeros(campaign.arms, int)
    day = 0
    while day < len(rates):
        today, days = rates[day], min(max(1, int(campaign.merged * day)), len(rates) - day)
        if len(arms) < len(today) and not np.isnan(today[-1]):
            arms = np.append(arms, bandit.add_arm())
        size = days * campaign.batch
        pulls = random.multinomial(size, bandit.probabilities(count=size))
        wins = random.binomial(pulls, today[: len(arms)])
        if campaign.is_revenue:
            orders = amounts(wins.sum(), random)
            bandit.update(
                np.append(arms.repeat(wins), arms.repeat(pulls - wins)),
                np.append(orders, np.zeros(campaign.batch - len(orders))),
            )
        elif campaign.delay:
            bandit.update(arms, 0 * wins, counts=pulls)
            come = random.binomial(waiting, 1 / campaign.delay)
            bandit.credit(arms.repeat(come), np.ones(come.sum()))
            waiting += wins - come
        else:
            bandit.update(arms, wins, counts=pulls)
        yield bandit, day, pulls
        day += days


def amounts(count: int, random: np.random.Generator) -> np.ndarray:
    """Their mean is 1, so that regret is still in orders."""
    return random.lognormal(-(SIGMA**2) / 2, SIGMA, count)


def learned_regrets(campaign: Campaign, rates: np.ndarray, seed: int) -> np.ndarray:
    random, regrets = np.random.default_rng(seed), []
    for own, gaps in zip(rates, gaps_of(rates), strict=True):
        days = played(campaign, own, random)
        regrets.append(sum(pulls @ gaps[day, : len(pulls)] for _, day, pulls in days))
    return np.array(regrets)


def thompson_regrets(campaign: Campaign, rates: np.ndarray, seed: int) -> np.ndarray:
    """Written apart from the library. A draw stands for at most 1/400 of the pulls so far. With
    revenue, it is told the noise too, and its posterior is Gaussian."""
    random, (a, b) = np.random.default_rng(seed), campaign.prior
    pulls, gains, regrets = *np.zeros((2, len(rates), rates.shape[2])), np.zeros(len(rates))
    waiting, belief = pulls.astype(int), stats.beta(a, b)
    mean, variance = belief.stats()
    noise = mean * math.exp(SIGMA**2) - mean**2
    for day, gaps in enumerate(gaps_of(rates).swapaxes(0, 1)):
        shape = (min(campaign.batch, math.ceil(400 / (day + 1))), *pulls.shape)
        if campaign.is_revenue:
            precision = 1 / variance + pulls / noise
            draws = random.normal(
                (mean / variance + gains / noise) / precision, precision**-0.5, shape
            )
        else:
            draws = random.beta(a + gains, b + pulls - gains, shape)
        chosen = np.where(np.isnan(rates[:, day]), -np.inf, draws).argmax(2)
        shares = (chosen[..., None] == np.arange(shape[2])).mean(0)
        new = np.diff(np.rint(shares.cumsum(1) * campaign.batch), prepend=0).astype(int)
        wins = random.binomial(new, np.nan_to_num(rates[:, day]))
        if campaign.is_revenue:
            places = np.arange(wins.size).repeat(wins.ravel())
            wins = np.bincount(places, amounts(len(places), random), wins.size).reshape(wins.shape)
        elif campaign.delay:
            come = random.binomial(waiting, 1 / campaign.delay)
            waiting, wins = waiting + wins - come, come
        pulls, gains, regrets = pulls + new, gains + wins, regrets + (new * gaps).sum(1)
    return regrets


def gaps_of(rates: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.nanmax(rates, -1, keepdims=True) - rates)


def compared(campaigns: dict[str, Campaign], plays: int = PLAYS) -> np.ndarray:
    """`[campaigns, 2, 2]`: for ours and Thompson's, the mean regret and that of the worst 5%."""

    def measure(campaign: Campaign, number: int, _: object) -> Result:
        random = np.random.default_rng([SEED, number, campaign.arms, campaign.batch])
        rates = np.array([campaign.rates(random) for _ in range(ROUND)])
        players = {"learned": learned_regrets, "thompson": thompson_regrets}
        return {
            name: play(campaign, rates, random.integers(2**32)).tolist()
            for name, play in players.items()
        }

    rounds: dict[str, list[Result]] = {name: [] for name in campaigns}
    for number in range(plays // ROUND):
        for name, campaign in campaigns.items():
            place = f"campaigns/{SEED}/{name}/{number}"
            rounds[name] += filter(
                None, [once(place, functools.partial(measure, campaign, number))]
            )
    players = ("learned", "thompson")
    regrets = [[np.sort([x[who] for x in own], None) for who in players] for own in rounds.values()]
    return np.array([[(x.mean(), x[-len(x) // 20 :].mean()) for x in pair] for pair in regrets])


def cells(figures: np.ndarray) -> list[str]:
    ours, thompson = figures
    ratios = [f"{ratio:.2f}" for ratio in ours / thompson]
    return [*(f"{mean:,.1f} ({worst:,.0f})" for mean, worst in figures), *ratios]


HEADER = ["Learned (worst 5%)", "Thompson (worst 5%)", "Ratio of means", "Of the worst 5%"]


def forty() -> None:
    campaigns = list(drawn_campaigns())
    figures = compared(
        {f"drawn {number}, merged {MERGED}": x for number, x in enumerate(campaigns)}
    )
    rows = [
        [x.arms, f"{x.prior[0] / sum(x.prior):.2%}", f"{x.batches} x {x.batch:,}", *cells(own)]
        for x, own in zip(campaigns, figures, strict=True)
    ]
    print_table(["Arms", "Rate", "Batches", *HEADER], rows)
    ratios = figures[:, 0] / figures[:, 1]
    summary = {"Geometric mean": stats.gmean(ratios), "Worst campaign": ratios.max(0)}
    print_table(["", *HEADER[2:]], [[name, *own.round(3)] for name, own in summary.items()])


def conditions() -> None:
    rows = []
    for name, campaign in CONDITIONS.items():
        is_slow = campaign.arms > 100
        rows.append([name, *cells(compared({name: campaign}, ROUND if is_slow else PLAYS)[0])])
    print_table(["Condition", *HEADER], rows)


def single_pulls() -> None:
    """A score is the best arm's expected total, less the regret. Gittins scores 78.6."""
    figures = compared({"single pulls": Campaign(5, (1, 1), 100, 1)}, 2 * PLAYS)[0]
    print_table(["Learned", "Thompson"], [(500 / 6 - figures[:, 0]).round(2)])


def winners() -> None:
    """The report is read after every batch, and the first winner that it names counts."""
    equal, clear = np.full(5, 0.03), np.array([0.03, 0.03, 0.03, 0.03, 0.039])
    days = np.arange(28)[:, None]
    cases: dict[str, tuple[Campaign, Callable[[np.random.Generator], np.ndarray], float]] = {
        "From the prior": (Campaign(), Campaign().rates, 0),
        "5 equal arms": (Campaign(), lambda _: equal + 0 * days, 0),
        "2 equal arms": (Campaign(2), lambda _: equal[:2] + 0 * days, 0),
        "2 equal arms, split evenly": (Campaign(2), lambda _: equal[:2] + 0 * days, 0.5),
        "2 equal arms that rise to three times": (
            Campaign(2),
            lambda _: equal[:2] * 3 ** (days / 28),
            0,
        ),
        "5 equal arms that fall to a third": (Campaign(), lambda _: equal / 3 ** (days / 28), 0),
        "From the prior, rising": (Campaign(), Campaign(change="rise").rates, 0),
        "2 equal arms, revenue": (Campaign(2, is_revenue=True), lambda _: equal[:2] + 0 * days, 0),
        "2 equal arms, 3 days late": (Campaign(2, delay=3), lambda _: equal[:2] + 0 * days, 0),
        "3.9% among four of 3%": (Campaign(), lambda _: clear + 0 * days, 0),
        "The same, min_probability=0.1": (Campaign(), lambda _: clear + 0 * days, 0.1),
    }

    def measure(name: str, _: object) -> Result:
        (campaign, draw, floor), random = cases[name], np.random.default_rng(SEED)
        wrong, pulls = 0, []
        for _ in range(PLAYS // 2):
            rates = draw(random)
            for bandit, day, _ in played(campaign, rates, random, min_probability=floor):
                if (winner := bandit.report().winner) is not None:
                    wrong += int(rates[day, winner] <= np.delete(rates[day], winner).max())
                    pulls.append((day + 1) * campaign.batch)
                    break
        return {"plays": PLAYS // 2, "wrong": wrong, "pulls": pulls}

    rows = []
    for name in cases:
        if found := once(f"campaigns/{SEED}/winner/{name}", functools.partial(measure, name)):
            shares = (found["wrong"] / found["plays"], len(found["pulls"]) / found["plays"])
            median = f"{np.median(found['pulls']):,.0f}" if found["pulls"] else "-"
            rows.append([name, *(f"{share:.1%}" for share in shares), median])
    print_table(["Arms", "A wrong winner", "Any winner", "Median pulls, if any"], rows)
    # One-sided tests of the best arm against each other, at 5% in all and with a power of 80%.
    z = stats.norm.isf(0.05 / 5) + stats.norm.ppf(0.8 ** (1 / 4))
    size = 5 * z**2 * (0.03 * 0.97 + 0.039 * 0.961) / 0.009**2
    print(f"An even split with a fixed-size test needs {size:,.0f} pulls for the last two rows.\n")


def speed() -> None:
    bandit, random = tal.Bandit(arms=10, horizon=10**6), np.random.default_rng(0)
    times: dict[str, list[float]] = {"after an update": [], "again": []}
    for _ in range(500):
        for own in times.values():
            start = time.perf_counter()
            arms = bandit.choose(1000)
            own.append(time.perf_counter() - start)
        bandit.update(arms, random.random(1000) < 0.03 + 0.001 * arms)
    rows = [[name, f"{1000 * np.median(own):.3f}"] for name, own in times.items()]
    print_table(["choose(1000) of 10 arms", "Median, ms"], rows)


if __name__ == "__main__":
    run_parts(forty, conditions, single_pulls, winners, speed)
