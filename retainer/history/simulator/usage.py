"""Daily calls, data and messages, as the hidden states let them show.

Every draw is made for every subscriber and day, used or not, so that an offer to one subscriber
moves no one else's history.
"""

import numpy as np
import polars as pl

from retainer.history.simulator.hazards import GONE, Lives, spells
from retainer.history.simulator.population import Flags, Floats, People

_FADE_DAYS = 22  # use falls by e in this time, down to the floor
_FADE_FLOOR = 0.22
_DIP_LEVEL = 0.45
_WEEK = np.array([0, 0.05, -0.1, -0.2, 0, 0, 0], np.float32)  # day 0 was a Thursday


class Days:
    """Draws the usage of one group of subscribers. Arrays are [subscriber, day]."""

    def __init__(self, rng: np.random.Generator, people: People, lives: Lives, first_day: int):
        self._rng, self._people = rng, people
        self._weekday = (first_day + np.arange(len(lives.state))) % 7
        self._outgrowing = np.ascontiguousarray(lives.outgrowing.T)
        self.level = np.ascontiguousarray(_level(rng, lives).T)

    def calls(self) -> pl.DataFrame:
        habit = 0.25 + 0.45 * self._people.appetite + 0.35 * self._personal()
        rate = self._rate(habit, rhythm=0.9) * (1 + np.float32(0.4) * self._outgrowing)
        used = self._used(rate)
        count = np.minimum(1 + np.floor(rate[used] * self._noise(used, 0.85)), 400)
        share_out = self._spread(used, 0.5 + 0.2 * np.tanh(self._personal()))
        out = np.floor(count * share_out + self._uniform()[used])
        out = np.minimum(out, count)
        length = self._spread(used, 75 * np.exp(0.5 * self._personal()))
        return _frame(
            used,
            out_calls=out,
            out_seconds=np.minimum(out * length * self._noise(used, 0.6), 40_000),
            in_calls=count - out,
            in_seconds=np.minimum((count - out) * length * self._noise(used, 0.6), 40_000),
        )

    def data(self) -> pl.DataFrame:
        people = self._people
        habit = 0.15 + 0.4 * people.appetite + 0.35 * self._personal() - 0.012 * (people.age - 40)
        rate = self._rate(habit, rhythm=1.1) * (1 + np.float32(1.6) * self._outgrowing)
        used = self._used(rate)
        sessions = np.minimum(1 + np.floor(4 * rate[used] * self._noise(used, 0.4)), 2000)
        seconds = np.minimum(sessions * 240 * self._noise(used, 0.6), 86_400)
        speed = self._spread(used, 12_000 * np.exp(0.7 * self._personal()))
        down = np.minimum(seconds * speed * self._noise(used, 1.5), 2e11)
        up = down * 0.12 * self._noise(used, 0.5)
        return _frame(used, sessions=sessions, seconds=seconds, up_bytes=up, down_bytes=down)

    def sms(self) -> pl.DataFrame:
        habit = -1.2 + 0.4 * self._people.appetite + 0.8 * self._personal()
        rate = self._rate(habit + 0.6 * self._people.prepaid, rhythm=0.5)
        used = self._used(rate)
        sent = np.minimum(1 + np.floor(2 * rate[used] * self._noise(used, 0.7)), 300)
        return _frame(used, out_sms=sent, in_sms=np.minimum(sent * self._noise(used, 0.5), 300))

    def _rate(self, habit: Floats, rhythm: float) -> Floats:
        week = self._rng.standard_normal((len(habit), 7)) * rhythm
        week += habit[:, None] + _WEEK - week.mean(axis=1, keepdims=True)
        rate: Floats = np.exp(week).astype(np.float32).take(self._weekday, axis=1) * self.level
        return rate

    def _used(self, rate: Floats) -> Flags:
        used: Flags = self._uniform() * (1 + rate) < rate
        return used

    def _personal(self) -> Floats:
        return self._rng.standard_normal(len(self._people))

    def _uniform(self) -> Floats:
        return self._rng.random(self.level.shape, np.float32)

    def _noise(self, used: Flags, sigma: float) -> Floats:
        normal = self._rng.standard_normal(used.shape, np.float32).compress(used.ravel())
        noise: Floats = np.exp(sigma * normal)
        return noise

    @staticmethod
    def _spread(used: Flags, personal: Floats) -> Floats:
        return personal.astype(np.float32).repeat(used.sum(axis=1))


def _level(rng: np.random.Generator, lives: Lives) -> Floats:
    """Use as a share of the subscriber's usual, by [day, subscriber]."""
    days, count = lives.state.shape
    ages = np.arange(int(lives.fading_days.max()) + 1, dtype=np.float32)
    level: Floats = np.maximum(np.exp(-ages / _FADE_DAYS), _FADE_FLOOR)[lives.fading_days]
    level[spells(rng, (days, count), start=1 / 400, stop=1 / 20)] *= _DIP_LEVEL
    level[_holidays(rng, days, count) | (lives.state >= GONE)] = 0
    return level


def _holidays(rng: np.random.Generator, days: int, count: int) -> Flags:
    """Silent for 4 to 14 days, about once a year."""
    away, back = np.empty((days, count), bool), np.full(count, -14)
    for day in range(-14, days):
        luck = rng.random(count, np.float32) * 365
        leaving = (luck < 1) & (back <= day)
        back[leaving] = day + 4 + (11 * luck[leaving]).astype(int)
        away[max(day, 0)] = back > day
    return away


def _frame(used: Flags, **totals: Floats) -> pl.DataFrame:
    who, day = np.nonzero(used)
    whole = {name: np.rint(values).astype(np.float32) for name, values in totals.items()}
    return pl.DataFrame({"who": who, "day": day, **whole})
