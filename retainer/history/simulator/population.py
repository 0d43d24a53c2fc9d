"""Who the simulated subscribers are: the traits that they keep for life."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating]
Ints: TypeAlias = NDArray[np.signedinteger]
Flags: TypeAlias = NDArray[np.bool_]

APPS = ("games", "reading", "social", "video", "shopping", "music")
_APP_SHARES = (0.108, 0.238, 0.263, 0.181, 0.12, 0.09)
_APP_CYCLES = (0.44, 1.7, 1.48, 0.88, 0.95, 0.95)  # how long each keeps a handset, relatively

CONTRACT_DAYS = 730
_JOINERS_PER_DAY = 0.00062  # of the population; about as many as leave
_MEAN_TENURE_DAYS = 2470
_MAX_TENURE_DAYS = 9000
_CYCLE_DAYS = 755


@dataclass(frozen=True)
class People:
    """An array element a subscriber. Days count from the first day of the run."""

    joined: Ints
    age: Floats
    app: Ints
    prepaid: Flags
    account: Ints
    lines: Ints
    discount: Floats
    wealth: Floats  # standard normal, as is `appetite`
    appetite: Floats  # for calls and data alike
    restlessness: Floats  # multiplies the hazards of leaving
    cycle_days: Floats  # the scale of the hazard of replacing a handset

    def __len__(self) -> int:
        return len(self.joined)

    def contract_days_left(self, day: int) -> Ints:
        """From 1 to CONTRACT_DAYS: a contract is renewed on the day that it ends."""
        return CONTRACT_DAYS - (day - self.joined) % CONTRACT_DAYS


def draw_people(rng: np.random.Generator, count: int, days: int) -> People:
    joined = _join_days(rng, count, days)
    age = np.clip(14 + rng.gamma(4, 6.6, count), 14, 90).round()
    app = rng.choice(len(APPS), count, p=_APP_SHARES)
    wealth, appetite, temper, pace = rng.standard_normal((4, count))
    prepaid = rng.random(count) < np.where(joined > -730, 0.5, 0.33) - 0.1 * np.tanh(wealth)
    account = np.cumsum(np.r_[False, rng.random(count - 1) < 0.8])
    lines = np.bincount(account)[account]
    discount = rng.choice([0, 0.1, 0.2, 0.3], count, p=[0.55, 0.2, 0.15, 0.1])
    restlessness = np.exp(
        0.35 * temper
        + 0.7 * prepaid
        - 0.45 * (lines > 1)
        - 1.5 * discount
        - 0.012 * (age - 40)
        - 0.15 * appetite
    )
    cycle_days = _CYCLE_DAYS * np.take(_APP_CYCLES, app) * np.exp(0.25 * pace + 0.0235 * (age - 40))
    return People(
        joined,
        age,
        app,
        prepaid,
        account,
        lines,
        discount,
        wealth,
        appetite,
        restlessness,
        cycle_days,
    )


def _join_days(rng: np.random.Generator, count: int, days: int) -> Ints:
    tenure = rng.gamma(1.15, _MEAN_TENURE_DAYS / 1.15, count) % _MAX_TENURE_DAYS
    joiners = _JOINERS_PER_DAY * days
    is_new = rng.random(count) < joiners / (1 + joiners)
    return np.where(is_new, rng.integers(0, days, count), -1 - tenure).astype(np.int32)
