"""From a log of past offers to a live bandit: learn, estimate the worth, then serve in batches.

The shop is simulated, so that the estimates can be held against the truth.
Run it as `python examples/offers.py logs/offers`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import tf_agents_lite as tal

OFFERS = ["no offer", "free shipping", "10% off"]


def visitors(count: int, random: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "device": random.choice(["phone", "desktop", "tablet"], count, p=[0.6, 0.3, 0.1]),
            "basket": random.gamma(4, 12, count).round(2),
            "days_since_order": np.where(
                random.random(count) < 0.3, np.nan, random.integers(1, 120, count)
            ),
        }
    )


def purchase_rates(rows: pd.DataFrame) -> np.ndarray:
    """The truth, `[rows, offers]`, which a real shop does not know."""
    is_new = rows["days_since_order"].isna()
    plain = 0.06 + 0.06 * (rows["device"] == "desktop")
    shipping = plain + 0.12 - 0.002 * rows["basket"]
    discount = plain - 0.05 + 0.001 * rows["basket"] + 0.08 * is_new
    return np.column_stack([plain, shipping, discount]).clip(0.01, 1)


def purchases(rows: pd.DataFrame, offers: np.ndarray, random: np.random.Generator) -> np.ndarray:
    rates = purchase_rates(rows)[np.arange(len(rows)), pd.Index(OFFERS).get_indexer(offers)]
    return random.binomial(1, rates)


def true_worth(bandit: tal.Bandit, rows: pd.DataFrame) -> float:
    rates = purchase_rates(rows)[:, pd.Index(OFFERS).get_indexer(bandit.arms)]
    return (bandit.probabilities(context=rows) * rates).sum(1).mean()


def old_campaign(count: int, random: np.random.Generator) -> pd.DataFrame:
    """A log of the shop's old rule, which drew offers with fixed chances."""
    rows, chances = visitors(count, random), np.array([0.5, 0.25, 0.25])
    drawn = random.choice(len(OFFERS), count, p=chances)
    offers = np.array(OFFERS)[drawn]
    return rows.assign(
        action=offers, propensity=chances[drawn], reward=purchases(rows, offers, random)
    )


def write_logs(folder: Path, random: np.random.Generator) -> None:
    folder.mkdir(parents=True)
    old_campaign(4_000, random).to_csv(folder / "sends.csv", index=False)
    old_campaign(20_000, random).to_csv(folder / "later.csv", index=False)


def main(folder: Path) -> dict[str, float]:
    random = np.random.default_rng(0)
    write_logs(folder, random)
    everyone = visitors(20_000, random)

    # 1. Learn from the log. Every offer keeps a chance of 2%, so the next log can be used too.
    run = tal.train(
        algo="lints",
        logged_data=folder / "sends.csv",
        min_probability=0.02,
        save_dir=folder / "run",
    )

    # 2. Estimate its worth from rows that it has not seen.
    result = tal.evaluate(run.directory, logged_data=folder / "later.csv")
    bandit = tal.Bandit(run, seed=0)
    figures = {"old": result["logged_mean"], **result["doubly_robust"]}
    figures["true"] = true_worth(bandit, everyone)
    print("The old rule sold to {old:.1%} of visitors.".format(**figures))
    print("The policy should sell to {value:.1%} ({low:.1%} to {high:.1%}).".format(**figures))
    print("In truth it sells to {true:.1%}.".format(**figures))

    # 3. Serve. Each day could be a new process, and its purchases are known only the day after.
    bandit.save(folder / "live.npz")
    days: list[pd.DataFrame] = []
    for _ in range(10):
        bandit = tal.Bandit.load(folder / "live.npz")
        if days:
            bandit.update(days[-1]["action"], days[-1]["reward"], context=days[-1])
        rows = visitors(5_000, random)
        offers = bandit.choose(context=rows)
        chances = bandit.probabilities(context=rows, arms=offers)
        bought = purchases(rows, offers, random)
        days.append(rows.assign(action=offers, propensity=chances, reward=bought))
        bandit.save(folder / "live.npz")
    pd.concat(days).to_csv(folder / "live.csv", index=False)  # the log for the next policy
    figures |= {
        "live": true_worth(bandit, everyone),
        "best": purchase_rates(everyone).max(1).mean(),
    }
    print(
        "After ten days it sells to {live:.1%}; the best possible is {best:.1%}.".format(**figures)
    )
    return figures


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "logs/offers"))
