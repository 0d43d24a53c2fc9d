"""What the operator's records say of simulated subscribers: dated attributes and handsets."""

import numpy as np
import polars as pl

from retainer.history.simulator.hazards import GONE, Lives
from retainer.history.simulator.population import APPS, CONTRACT_DAYS, People

_BRANDS = (  # invented, and cheapest first
    *("Alder", "Birch", "Cedar", "Elm", "Fir", "Hazel"),
    *("Juniper", "Larch", "Maple", "Oak", "Rowan", "Willow"),
)
_SERIES = ("Lite", "One", "Pro")
_GAPS = {  # the share of subscribers for whom the attribute is never known
    "age": 0.12,
    "gender": 0.08,
    "star_level": 0.1,
    "favourite_app": 0.2,
    "monthly_revenue": 0.05,
    "plan_discount": 0.15,
}
_PLAN_CHANGES_PER_DAY = 1 / 2000
_CLOSES_LINE = {"prepaid": 0.3, "contract": 0.85}  # other leavers only go silent


def attribute_rows(
    rng: np.random.Generator, people: People, lives: Lives, first_day: int, first_number: int
) -> pl.DataFrame:
    """A full row on a subscriber's first day in the run, then a row for each change."""
    days, count = lives.state.shape
    gone = lives.state == GONE
    facts = _facts(rng, people, first_number).with_columns(
        day=np.maximum(people.joined, 0).astype(np.int64),
        ends=np.where(gone[-1], gone.argmax(axis=0), days),
        closes=rng.random(count) < np.where(people.prepaid, *_CLOSES_LINE.values()),
        switches=rng.geometric(_PLAN_CHANGES_PER_DAY, count),
    )
    day, ends, contract = pl.col("day"), pl.col("ends"), pl.col("plan") != "prepaid"
    term_end = day + CONTRACT_DAYS - (day - pl.col("joined")) % CONTRACT_DAYS
    first = facts.with_columns(contract_end=pl.when(contract).then(term_end))
    renewed = (
        first.filter(contract)
        .select("who", day=pl.int_ranges("contract_end", ends, CONTRACT_DAYS))
        .explode("day")
        .drop_nulls()
        .with_columns(contract_end=day + CONTRACT_DAYS)
    )
    upward = pl.col("plan") == "postpaid"
    switched = facts.filter(contract, day + pl.col("switches") < ends).select(
        "who",
        day=day + pl.col("switches"),
        plan=pl.when(upward).then(pl.lit("premium")).otherwise(pl.lit("postpaid")),
        monthly_revenue=(pl.col("monthly_revenue") * pl.when(upward).then(1.5).otherwise(1 / 1.5)),
    )
    closed = facts.filter("closes", ends < days).select("who", day=ends, left=ends)
    rows = pl.concat(
        [first.drop("ends", "closes", "switches"), renewed, switched, closed],
        how="diagonal_relaxed",
    )
    return rows.sort("who", "day", maintain_order=True).with_columns(
        (pl.col("joined", "contract_end", "left") + first_day).cast(pl.Date),
        pl.col("monthly_revenue").round(2),
    )


def handset_rows(rng: np.random.Generator, people: People, lives: Lives) -> pl.DataFrame:
    """One sighting for each handset, on its first day."""
    order = np.argsort(lives.handsets[0], kind="stable")
    who, day = (column[order] for column in lives.handsets)
    nth = np.arange(len(who)) - np.searchsorted(who, who)
    # Drawn by subscriber and place in their history, so that an offer moves no other draw.
    taste, whim = rng.standard_normal((2, len(people), 16))[:, who, nth % 16]
    generation = rng.integers(1, 6, len(people))[who] + nth
    wealth = people.wealth[who]
    brand = np.clip(5.5 + 2.2 * wealth + 1.2 * taste, 0, len(_BRANDS) - 1).round().astype(int)
    series = np.digitize(0.6 * wealth + 0.8 * whim, [-0.5, 0.6])
    trim = (7 * generation + 3 * brand) % 5
    price = (90 * 1.15**brand * 1.55**series * (1 + 0.04 * trim)).round()
    return pl.DataFrame(
        {
            "who": who,
            "day": day,
            "brand": pl.Series(_BRANDS).gather(brand),
            "model": pl.Series(_SERIES).gather(series) + " " + pl.Series(generation).cast(str),
            "network": pl.Series(["3G", "4G", "5G"]).gather(np.digitize(price, [130, 400])),
            "price": price,
            "screen_inches": (5.2 + 0.45 * series + 0.12 * trim).round(1),
        }
    ).with_columns(pl.when(pl.Series(trim + series > 0)).then(pl.col("price", "screen_inches")))


def _facts(rng: np.random.Generator, people: People, first_number: int) -> pl.DataFrame:
    count = len(people)
    spending = 0.6 * people.wealth + 0.5 * people.appetite + 0.6 * rng.standard_normal(count)
    plan = np.where(people.prepaid, 0, 1 + (spending > 0.7))
    revenue = np.take([12, 26, 39], plan) * np.exp(0.35 * spending) * (1 - people.discount)
    facts = pl.DataFrame(
        {
            "who": np.arange(count),
            "age": people.age,
            "gender": pl.Series(["female", "male"]).gather(rng.integers(0, 2, count)),
            "joined": people.joined,
            "plan": pl.Series(["prepaid", "postpaid", "premium"]).gather(plan),
            "star_level": pl.Series(1 + np.digitize(spending, [-0.7, 0.1, 0.9, 1.6])).cast(str),
            "favourite_app": pl.Series(APPS).gather(people.app),
            "lines": people.lines,
            "monthly_revenue": revenue,
            "plan_discount": people.discount,
            "opted_out": rng.random(count) < 0.02,
            "account_id": "A" + pl.Series(first_number + people.account).cast(str).str.zfill(9),
        }
    )
    return facts.with_columns(
        pl.when(pl.Series(rng.random(count) >= share)).then(pl.col(name))
        for name, share in _GAPS.items()
    )
