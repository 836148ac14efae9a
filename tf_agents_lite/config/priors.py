"""Distributions of arms' means, as a user writes them in YAML, and the problems that they pose."""

from typing import Any, NamedTuple

import numpy as np

_FORMS = (
    "{beta: [a, b]}, {uniform: [low, high]}, {values: [rate, ...]}, "
    "{fit: [rate, rate, ...], pulls: N} or {gaussian: [mean, std]}"
)


class BanditProblem(NamedTuple):
    """What a player knows of independent arms before the first pull. The prior is conjugate."""

    pulls: int
    batch: int  # pulls whose rewards arrive together
    prior_mean: float
    prior_pulls: float  # how many pulls of an arm weigh as much as the prior
    noise: float | None = None  # the spread of Gaussian rewards; None where they are 0 or 1

    @classmethod
    def of(cls, prior: object, pulls: int, batch: int = 1, noise: object = None) -> "BanditProblem":
        kind, numbers = read_prior(prior)
        if kind != "gaussian":
            if noise is not None:
                raise ValueError("noise needs a Gaussian prior, since other arms pay 0 or 1")
            a, b = matching_beta(kind, numbers)
            return cls(pulls, batch, a / (a + b), a + b)
        (mean, std), noise = numbers.tolist(), 1.0 if noise is None else noise
        if not isinstance(noise, int | float) or not 1e-4 <= noise / std <= 1e4:
            raise ValueError(
                f"noise must be within a factor of 10,000 of the prior's std, not {noise!r}"
            )
        return cls(pulls, batch, mean, (noise / std) ** 2, float(noise))

    @property
    def has_prior(self) -> bool:
        return self.prior_pulls > 0

    @property
    def batches(self) -> int:
        return -(-self.pulls // self.batch)

    @property
    def beta(self) -> tuple[float, float]:
        """The prior, where rewards are 0 or 1."""
        return self.prior_mean * self.prior_pulls, (1 - self.prior_mean) * self.prior_pulls

    @property
    def prior(self) -> dict[str, list[float]]:
        """As a user would write it."""
        if self.noise is None:
            return {"beta": np.clip(self.beta, 0.01, 1e6).tolist()}
        return {"gaussian": [self.prior_mean, self.noise / self.prior_pulls**0.5]}

    def decision_sizes(self, decisions: int) -> np.ndarray:
        """Divide the pulls among so many decisions, each of whole batches.

        The sizes grow geometrically, so that each decision adds the same share to the evidence.
        """
        head_start, ends = self.prior_pulls / self.batch, [0]
        for left in range(min(decisions, self.batches), 0, -1):
            evidence = head_start + ends[-1]
            growth = ((head_start + self.batches) / evidence) ** (1 / left)
            ends.append(max(ends[-1] + 1, round(evidence * growth - head_start)))
        return np.diff(np.minimum(np.array(ends) * self.batch, self.pulls))


def read_prior(description: Any) -> tuple[str, np.ndarray]:
    """Return the prior's kind and its numbers. With no description it is uniform."""
    if isinstance(description, dict) and description.keys() == {"fit", "pulls"}:
        return "beta", np.array(_fitted_beta(**description))
    try:
        ((kind, values),) = ({"uniform": [0, 1]} if description is None else description).items()
        numbers = np.array(values, np.float64)
    except (AttributeError, TypeError, ValueError):
        kind, numbers = "", np.array([])
    in_range = numbers.ndim == 1 and numbers.size and ((numbers >= 0) & (numbers <= 1)).all()
    is_pair = numbers.shape == (2,) and np.isfinite(numbers).all()
    is_valid = {
        "beta": is_pair and ((numbers >= 0.01) & (numbers <= 1e6)).all(),
        "uniform": is_pair and in_range and numbers[0] < numbers[1],
        "values": in_range,
        "fit": in_range and np.ptp(numbers) > 0,
        "gaussian": is_pair and numbers[1] > 0,
    }
    if not is_valid.get(kind):
        raise ValueError(
            f"prior must be {_FORMS}, with rates in [0, 1] (for fit, not all the same), a and b in "
            f"[0.01, 1e6] and std above 0, not {description!r}"
        )
    return ("beta", np.array(matching_beta(kind, numbers))) if kind == "fit" else (kind, numbers)


def _fitted_beta(fit: object, pulls: object) -> tuple[float, float]:
    """Rates that were measured on so many `pulls` vary by that noise too, which is taken out."""
    read_prior({"fit": fit})
    rates = np.array(fit, float)
    try:
        counts = np.broadcast_to(np.array(pulls, float), rates.shape)
    except (TypeError, ValueError):
        counts = np.zeros(1)
    if not ((counts >= 2) & np.isfinite(counts)).all():
        raise ValueError(f"pulls must be at least 2, for all rates or for each, not {pulls!r}")
    mean, noise = rates.mean(), np.mean(1 / counts)
    variance = (rates.var(ddof=1) - mean * (1 - mean) * noise) / (1 - noise)
    # So few rates cannot show that the arms differ by less than the error of that difference.
    variance = max(variance, mean * (1 - mean) * noise * np.sqrt(2 / (len(rates) - 1)))
    return _beta_of(mean, variance)


def matching_beta(kind: str, numbers: np.ndarray) -> tuple[float, float]:
    """The Beta distribution with the prior's mean and variance."""
    if kind == "gaussian":
        raise ValueError("This rule needs a prior over rates. For a Gaussian one, use thompson.")
    if kind == "beta":
        return float(numbers[0]), float(numbers[1])
    variance = np.ptp(numbers) ** 2 / 12 if kind == "uniform" else numbers.var()
    return _beta_of(numbers.mean(), variance)


def _beta_of(mean: float, variance: float) -> tuple[float, float]:
    mean = float(np.clip(mean, 1e-6, 1 - 1e-6))
    strength = float(np.clip(mean * (1 - mean) / max(variance, 1e-12) - 1, 0.01, 1e6))
    return mean * strength, (1 - mean) * strength
