from collections import Counter

from tests.scoring.world import HIGH, World

LINES = 600


def day(world, risky, **options):
    """The first so many are at risk. Counts what became of their alerts."""
    alerts = world.step([0.9] * risky + [0.1] * (LINES - risky), **options)
    return Counter(alert.withheld for alert in alerts)


def after_usual_days(**rule):
    """A first day's burst of 100, then five a day."""
    world = World({"retention": HIGH | {"cooldown_days": 30} | rule}, LINES)
    assert [day(world, 100 + 5 * n)[None] for n in range(5)] == [100, 5, 5, 5, 5]
    return world


def test_a_storm_is_withheld_until_it_is_released_and_then_sent():
    world = after_usual_days()
    assert day(world, 200) == {"alert_storm": 80}
    assert day(world, 203) == {"alert_storm": 3}
    world.storms.held.clear()
    assert day(world, 203) == {None: 83}


def test_the_first_days_burst_comes_back_after_the_cooldown_and_is_no_storm():
    world = after_usual_days(cooldown_days=5)
    assert day(world, 125) == {None: 105}


def test_days_that_come_at_once_after_a_pause_are_no_storm():
    assert day(after_usual_days(), 200, days=10) == {None: 80}


def test_a_promotion_starts_afresh():
    world = after_usual_days()
    world.predictor.version += 1
    assert day(world, 300) == {None: 180}


def test_a_changed_rule_starts_afresh():
    world = after_usual_days()
    world.change_rules({"retention": HIGH | {"probability": 0.6}})
    assert day(world, 300) == {None: 180}
