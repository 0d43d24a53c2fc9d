"""Sets a backtest up: which rules, days and subscribers; and what its reader must be told."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from retainer.features.labels import last_labelled_day
from retainer.features.snapshot import unknown_days
from retainer.files.history import History, open_history
from retainer.files.report import report_lines
from retainer.schemas.attributes import LEFT
from retainer.schemas.contract import ModelName, Predictor, ServedVersion
from retainer.schemas.days import HORIZON_DAYS, to_date, to_day
from retainer.schemas.errors import RetainerError
from retainer.schemas.predictions import PREDICTIONS
from retainer.scoring.scorer import Scorer
from retainer.scoring.versions import Versions
from retainer.settings.root import Settings
from retainer.training.backtest.replay import Replay
from retainer.training.backtest.results import Backtest, Judge, RuleResult
from retainer.training.backtest.sample import draw_parts
from retainer.training.backtest.scenarios import plan_scenarios, varied_threshold
from retainer.training.splits import LEAST_WINDOW_DAYS, last_day_of_evidence, usage_span

# Alerts are raised but not counted on these days. On the first, everyone above a threshold fires
# at once; and an event on the period's first day could have been warned of this long before.
WARM_UP_DAYS = HORIZON_DAYS
_FEW_EVENTS = 100

Live = dict[ModelName, ServedVersion]


async def backtest(
    folder: Path,
    settings: Settings,
    predictor: Predictor,
    *,
    days: int,
    subscribers: int,
    erased: Collection[str] = (),
    tell: Callable[[str], None] = lambda _: None,
) -> Backtest:
    """Of the last `days` whose outcome is known, on about that many subscribers at most."""
    scorer = Scorer(predictor, settings)
    await scorer.refresh_versions()
    settings, notes = _with_rules_that_can_run(settings, scorer)
    live = {rule.model: scorer.versions.live[rule.model] for rule in settings.rules.values()}
    scorer.versions = Versions(live)  # a model without a rule need not score

    with open_history([folder], _with_lasting_attributes(settings, live)) as history:
        history.leave_out(erased)
        for line in report_lines(history.report):
            tell(line)
        first_day, period = _choose_period(history, live, days)
        played = range(period.start - WARM_UP_DAYS, period.stop)
        wanted_share = min(subscribers / history.subscriber_count, 1)
        parts = draw_parts(history, first_day, played, wanted_share, settings.alerts)
    if not parts:
        raise RetainerError("The sample holds no subscriber. Raise --subscribers.")
    share = parts[-1].rows.stop / history.subscriber_count
    replay = Replay(parts, played, share, scorer, settings)
    scenarios, ranges = plan_scenarios(settings.rules)
    await replay.run(scenarios, history.counts, tell)

    results = []
    for name, rule in settings.rules.items():
        dated = PREDICTIONS[rule.model].label != "loss" or settings.training.churn.rule == "silence"
        judge = Judge(replay.fates[rule.model], played, period, dated=dated)
        rows = [judge.result(scenario, name, share) for scenario in ranges[name]]
        version, varied = live[rule.model].version, varied_threshold(rule)
        results.append(RuleResult(name, rule.model, version, varied, judge.events, rows))
    notes += [*_model_notes(live, period), *_history_notes(history, settings, live, share)]
    notes += _size_notes(settings, results, len(period), days)
    return Backtest(
        to_date(period.start),
        to_date(period[-1]),
        history.subscriber_count,
        replay.subscribers,
        history.simulated,
        results,
        notes,
    )


def _with_rules_that_can_run(settings: Settings, scorer: Scorer) -> tuple[Settings, list[str]]:
    versions = scorer.versions
    rules = {name: rule for name, rule in settings.rules.items() if rule.model in versions.live}
    notes = [f"{refusal}." for refusal in versions.refused] + [
        f"Rule {name} was left out: there is no usable {rule.model} model."
        for name, rule in settings.rules.items()
        if name not in rules
    ]
    if not rules:
        raise RetainerError(" ".join(["There is no rule to try.", *notes]))
    return settings.model_copy(update={"rules": rules}), notes


def _rule_attributes(settings: Settings) -> set[str]:
    limits, rules = settings.alerts, settings.rules.values()
    value = limits.value_attribute if any(rule.expected_loss for rule in rules) else None
    named = {limits.opt_out_attribute, limits.account_attribute, value}
    named.update(*(rule.where for rule in rules))
    return {name for name in named if name and name != LEFT}


def _model_inputs(live: Live) -> set[str]:
    descriptions = [served.description for served in live.values()]
    return {column.name for one in descriptions for column in one.numbers + one.categories}


def _with_lasting_attributes(settings: Settings, live: Live) -> Settings:
    """Models get no undated values. Rules do, or accounts and opt-outs would vanish."""
    lasting = {
        name: settings.attributes[name].model_copy(update={"unchanging": True})
        for name in _rule_attributes(settings) - _model_inputs(live)
    }
    return settings.model_copy(update={"attributes": settings.attributes | lasting})


def _choose_period(history: History, live: Live, days: int) -> tuple[int, range]:
    """The first day of usage, and the days to count."""
    if not history.filled:
        raise RetainerError(
            "There is no usage to replay: the folder needs calls, data or another feed."
        )
    first_day, last_day = usage_span(history.filled)
    unknown = unknown_days(history.counts)
    wait = last_day - min(
        last_labelled_day(model, last_day_of_evidence(history, model), unknown) for model in live
    )
    stop, earliest = last_day - wait + 1, first_day + LEAST_WINDOW_DAYS + WARM_UP_DAYS
    if stop <= earliest:
        raise RetainerError(
            f"A backtest needs over {LEAST_WINDOW_DAYS + WARM_UP_DAYS + wait} days of usage "
            f"({LEAST_WINDOW_DAYS} to look back on, {WARM_UP_DAYS} to warm up, {wait} to see what "
            f"happened), and the history has {last_day - first_day + 1}."
        )
    return first_day, range(max(stop - days, earliest), stop)


def _model_notes(live: Live, period: range) -> Iterator[str]:
    for model, served in live.items():
        through = served.description.trained_through
        if through and to_day(through) >= period.start:
            yield (
                f"These days overlap those that {model} version {served.version} was trained and "
                f"calibrated on (through {through}), which flatters it on the same subscribers."
            )
    if simulated := [model for model, served in live.items() if served.description.simulated]:
        yield f"Trained on simulated subscribers: {', '.join(simulated)}."


def _size_notes(
    settings: Settings, results: list[RuleResult], days: int, wanted_days: int
) -> Iterator[str]:
    if days < wanted_days:
        yield f"The history leaves only {days} of the {wanted_days} days to count."
    if slow := [name for name, rule in settings.rules.items() if rule.cooldown_days > days]:
        yield (
            f"The period is shorter than the cooldown of {', '.join(slow)}. Repeat alerts come in "
            "waves, so the long-run rate may differ."
        )
    if few := [result.rule for result in results if result.events < _FEW_EVENTS]:
        yield f"With under {_FEW_EVENTS} events, the figures of {', '.join(few)} are rough."


def _history_notes(history: History, settings: Settings, live: Live, share: float) -> Iterator[str]:
    if share < 1:
        yield (
            f"A sample of {share:.1%} of the subscribers was replayed, with daily budgets scaled "
            "down to match. Alerts a day are scaled up to everyone."
        )
    undated = {
        name
        for name in history.undated_attributes
        if name != LEFT and not settings.attributes[name].unchanging
    }
    if hidden := sorted(undated & _model_inputs(live)):
        yield f"Undated values of {', '.join(hidden)} were unknown to both models and rules."
    if assumed := sorted(undated & _rule_attributes(settings) - _model_inputs(live)):
        yield f"The rules took undated values of {', '.join(assumed)} to hold on every day."
