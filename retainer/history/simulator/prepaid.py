"""Top-ups and balances of prepaid lines: use spends credit, and low credit prompts a top-up."""

import numpy as np
import polars as pl

from retainer.history.simulator.hazards import FADING, STEADY, Lives
from retainer.history.simulator.population import Floats, People

_SPEND = 0.4  # a day, by a typical line
_VOUCHERS = np.array([2, 5, 10, 20, 30])
_DAYS_BOUGHT = 14  # the usual voucher lasts about this long
_LOW_DAYS = 2  # of usual spending; below it, a top-up is due
_TOPS_UP = {STEADY: 0.6, FADING: 0.07}  # chances a day, once one is due


def prepaid_rows(
    rng: np.random.Generator, people: People, lives: Lives, level: Floats
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`level` is [subscriber, day]. A balance has a row at first, and when it has changed."""
    count, days = level.shape
    habit, stock, start = rng.standard_normal(count), rng.standard_normal(count), rng.random(count)
    usual = _SPEND * np.exp(0.4 * people.appetite + 0.3 * habit)
    wanted = usual * _DAYS_BOUGHT * np.exp(0.4 * stock)
    voucher = np.abs(np.log(wanted[:, None] / _VOUCHERS)).argmin(axis=1)
    balance = (_VOUCHERS[voucher] * start).round(2)
    amounts, balances = np.zeros((2, days, count), np.float32)
    for at in range(days):
        state, (luck, noise) = lives.state[at], rng.random((2, count))
        chance = sum(p * (state == of) for of, p in _TOPS_UP.items()) * (level[:, at] > 0)
        buys = (balance < _LOW_DAYS * usual) & (luck < chance)
        amounts[at] = buys * _VOUCHERS[np.maximum(voucher - (state == FADING), 0)]
        spent = 2 * noise * usual * level[:, at]
        balances[at] = balance = np.maximum(balance + amounts[at] - spent, 0).round(2)

    listed = people.prepaid[:, None] & (people.joined[:, None] <= np.arange(days))
    who, day = np.nonzero(listed & (amounts.T > 0))
    ones = np.ones(len(who), np.float32)
    topups = pl.DataFrame({"who": who, "day": day, "topups": ones, "amount": amounts[day, who]})
    shown = np.where(listed, balances.T, -1)
    who, day = np.nonzero(np.diff(shown, prepend=-1))
    return topups, pl.DataFrame({"who": who, "day": day, "balance": shown[who, day]})
