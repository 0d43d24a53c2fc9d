"""The hidden states behind usage, their daily hazards, and the risks that follow from them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from retainer.history.simulator.population import Flags, Floats, Ints, People
from retainer.schemas.days import HORIZON_DAYS

STEADY, FADING, GONE, NOT_JOINED = range(4)

# Chances a day. The first two are multiplied by `_pressure`.
_START_FADING = 0.00042
_LEAVE_SUDDENLY = 0.00011
_LEAVE_FADED = 1 / 40
_RECOVER = 1 / 110
_START_OUTGROWING = 1 / 520
_STOP_OUTGROWING = 1 / 80

_OUTGROWING_SHARE = _START_OUTGROWING / (_START_OUTGROWING + _STOP_OUTGROWING)
_OUTGROWING_FACTOR = 9.0  # on the hazard of replacing
_MEAN_FACTOR = 1 + _OUTGROWING_SHARE * (_OUTGROWING_FACTOR - 1)
_MAX_WEAR = 1.6  # past this many cycles, the hazard of replacing stops rising
_BURN_IN_DAYS = 150  # so that the first day has its share of fading lines
_PAST_STEP_DAYS = 30


@dataclass(frozen=True)
class Lives:
    """Each array but `handsets` is [day, subscriber], as at the end of that day."""

    state: NDArray[np.int8]
    fading_days: NDArray[np.int16]
    outgrowing: Flags  # their handset: data use is up, and a replacement likelier
    handsets: tuple[Ints, Ints]  # who got a handset, and on which day, oldest first


def live(rng: np.random.Generator, people: People, days: int, saved_from: Ints) -> Lives:
    """From day `saved_from`, a subscriber who would have left goes back to steady use instead."""
    state, fading_days = _loyalty(rng, people, days, saved_from)
    outgrowing = spells(rng, (days, len(people)), _START_OUTGROWING, _STOP_OUTGROWING)
    return Lives(state, fading_days, outgrowing, _handsets(rng, people, state, outgrowing))


def spells(rng: np.random.Generator, shape: tuple[int, int], start: float, stop: float) -> Flags:
    """A two-state chain for each subscriber, in its steady state from the first day."""
    within = np.empty(shape, bool)
    now = rng.random(shape[1]) < start / (start + stop)
    for day in range(shape[0]):
        luck = rng.random(shape[1], np.float32)
        within[day] = now = (luck < start) | (now & (luck < 1 - stop))
    return within


def risks(people: People, lives: Lives, day: int, saved_from: Ints) -> tuple[Floats, Floats]:
    """The chances of being gone, and of a new handset, by HORIZON_DAYS after `day`."""
    steady, fading = (1.0 * (lives.state[day] == state) for state in (STEADY, FADING))
    who, when = lives.handsets
    bought = people.joined.copy()
    np.maximum.at(bought, who[when <= day], when[when <= day])
    keen = 1.0 * lives.outgrowing[day]  # `keen` and `calm` have not replaced yet
    calm, replaced = 1 - keen, np.zeros(len(people))
    for ahead in range(day + 1, day + 1 + HORIZON_DAYS):
        pressure = _pressure(people, ahead)
        sudden, faded = steady * _LEAVE_SUDDENLY * pressure, fading * _LEAVE_FADED
        slipped = steady * _START_FADING * pressure - fading * _RECOVER
        saved = (sudden + faded) * (ahead >= saved_from)
        steady, fading = steady - slipped - sudden + saved, fading + slipped - faded
        moved = calm * _START_OUTGROWING - keen * _STOP_OUTGROWING
        calm, keen = calm - moved, keen + moved
        hazard = _replacing(people, ahead - bought)
        replaced += (steady + fading) * hazard * (calm + keen * _OUTGROWING_FACTOR)
        calm, keen = calm * (1 - hazard), keen * (1 - hazard * _OUTGROWING_FACTOR)
    return np.clip(1 - steady - fading, 0, 1), replaced


def _pressure(people: People, day: int) -> Floats:
    ending = ~people.prepaid & (people.contract_days_left(day) <= 60)
    first_year = day - people.joined < 365
    pressure: Floats = people.restlessness * (1 + 3 * ending) * (1 + 0.7 * first_year)
    return pressure


def _replacing(people: People, handset_days: Ints) -> Floats:
    """Nearly a Weibull hazard of shape 3, for a subscriber who is not outgrowing their handset."""
    wear = np.minimum(handset_days / people.cycle_days, _MAX_WEAR)
    hazard: Floats = (0.06 + 3 * wear * wear) / (people.cycle_days * _MEAN_FACTOR)
    return np.minimum(hazard, 0.5 / _OUTGROWING_FACTOR)


def _loyalty(
    rng: np.random.Generator, people: People, days: int, saved_from: Ints
) -> tuple[NDArray[np.int8], NDArray[np.int16]]:
    states, fading_days = (np.empty((days, len(people)), kind) for kind in (np.int8, np.int16))
    state, faded = np.full(len(people), NOT_JOINED, np.int8), np.zeros(len(people), np.int16)
    for day in range(-_BURN_IN_DAYS, days):
        luck, pressure = rng.random(len(people)), _pressure(people, day)
        steady, fading = state == STEADY, state == FADING
        leaves = (steady & (luck < _LEAVE_SUDDENLY * pressure)) | (fading & (luck < _LEAVE_FADED))
        state[steady & (1 - luck < _START_FADING * pressure)] = FADING
        state[fading & (1 - luck < _RECOVER)] = STEADY
        state[leaves] = np.where((day < 0) | (day >= saved_from[leaves]), STEADY, GONE)
        state[(state == NOT_JOINED) & (people.joined <= day)] = STEADY
        faded = (faded + 1) * (state == FADING)
        if day >= 0:
            states[day], fading_days[day] = state, faded
    return states, fading_days


def _handsets(
    rng: np.random.Generator, people: People, state: NDArray[np.int8], outgrowing: Flags
) -> tuple[Ints, Ints]:
    """Everyone joins with a new handset. The years before the run pass a month at a time."""
    bought = people.joined.copy()
    who, when = [np.arange(len(people))], [people.joined]

    def replace(chance: Floats, first_day: int, span_days: int) -> None:
        luck = rng.random(len(people))
        buyers = np.flatnonzero((luck < chance) & (bought < first_day))
        bought[buyers] = first_day + (span_days * luck[buyers] / chance[buyers]).astype(np.int32)
        who.append(buyers)
        when.append(bought[buyers])

    step = _PAST_STEP_DAYS
    for day in range(int(people.joined.min()) // step * step, 0, step):
        hazard = _replacing(people, day + step // 2 - bought) * _MEAN_FACTOR
        replace(-np.expm1(-step * hazard), day, step)
    for day in range(len(state)):
        factor = np.where(outgrowing[day], _OUTGROWING_FACTOR, 1) * (state[day] < GONE)
        replace(_replacing(people, day - bought) * factor, day, 1)
    return np.concatenate(who), np.concatenate(when)
