"""Chooses an alert's reasons by the model's attributions, and names the inputs it lacked."""

from itertools import compress
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from retainer.alerts.facts import Explained, Facts, Interest, Phrase
from retainer.alerts.phrases import phrase
from retainer.features.builder import Features
from retainer.schemas.attributes import PROTECTED
from retainer.schemas.contract import Description, Tensors
from retainer.schemas.feeds import FEED_GROUP, SEQUENCES

MAX_REASONS = 3
NOTHING_STANDS_OUT = "nothing stands out from a typical subscriber"
# But for the strongest, a reason must account for this share of all that raised the score.
_MIN_SHARES = {Interest.NEWS: 0.03, Interest.STANDING: 0.06, Interest.DULL: 0.3}


def reasons(
    description: Description,
    effects: NDArray[np.float32],
    features: Features,
    row: int,
    explained: Explained,
) -> list[str]:
    """Of the groups of inputs that raised the score: what has changed, then the strongest."""
    facts = Facts(description, features, row, explained)
    by_group = zip(effects.tolist(), description.groups, strict=True)
    raising = (entry for entry in by_group if entry[0] > 0 and entry[1] not in PROTECTED)
    ranked = sorted(raising, reverse=True)
    raised_by = sum(effect for effect, _ in ranked)
    worthy: list[Phrase] = []
    for effect, group in ranked:
        if worthy and effect < min(_MIN_SHARES.values()) * raised_by:
            break
        new = phrase(facts, group)
        is_contrary = new.more_use not in (None, facts.is_welcome)
        if not is_contrary and (not worthy or effect >= _MIN_SHARES[new.interest] * raised_by):
            worthy.append(new)
            if len(worthy) >= MAX_REASONS and _is_all_news(_told(worthy)):
                break  # nothing weaker could take a place
    return [reason.text for reason in _told(worthy)] or [NOTHING_STANDS_OUT]


def _told(worthy: list[Phrase]) -> list[Phrase]:
    told: list[Phrase] = []
    for new in sorted(worthy, key=attrgetter("interest")):
        if not any(new.text == old.text or new.topics & old.topics for old in told):
            told.append(new)
    return told[:MAX_REASONS]


def _is_all_news(told: list[Phrase]) -> bool:
    return len(told) == MAX_REASONS and told[-1].interest == Interest.NEWS


def missing_inputs(description: Description, inputs: Tensors) -> list[list[str]]:
    """By row, the names of the inputs that the model had to do without."""
    feeds = [feed for feed in SEQUENCES if feed in inputs]
    gaps = [np.isnan(inputs["numbers"])] if description.numbers else []
    gaps += [inputs["categories"] == ""] if description.categories else []
    gaps += [np.isnan(inputs[feed]).all(axis=(1, 2))[:, None] for feed in feeds]
    names = [column.name for column in description.numbers + description.categories] + feeds
    missing = [list(compress(names, row)) for row in np.concatenate(gaps, axis=1).tolist()]
    for group in description.groups:  # a feed of which nothing is known is named once
        if group.startswith(FEED_GROUP):
            whole = {column.name for column in description.numbers if column.group == group}
            for row in missing:
                if whole.issubset(row):
                    row[:] = [*(n for n in row if n not in whole), group.removeprefix(FEED_GROUP)]
    return missing
