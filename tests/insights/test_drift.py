from types import SimpleNamespace

import numpy as np

from retainer.features.drift import reference_of
from retainer.insights.drift import LEAST_SUBSCRIBERS, measure_drift
from retainer.profiles.batch import Profiles
from retainer.profiles.details import Dated
from retainer.schemas.contract import Description, ServedVersion

SIZE = 2000


def population(seed):
    rng = np.random.default_rng(seed)
    return {
        "age": rng.normal(40, 10, SIZE),
        "lines": rng.poisson(2, SIZE).astype(float),
        "plan": rng.choice(["prepaid", "postpaid"], SIZE).astype(object),
        "probability": rng.beta(1, 20, SIZE),
    }


def drift(now, active=True, version=3, attributes=None):
    references = {name: reference_of(values) for name, values in population(0).items()}
    served = ServedVersion(3, Description("upgrade", 1, [], [], [], references=references))
    profiles = Profiles.blank([""] * SIZE)
    for details in profiles.details if attributes else ():
        details.attributes = attributes
    profiles.scores["version"][:, 1] = version
    profiles.scores["probability"][:, 1] = now.pop("probability")
    categories = {"plan": now.pop("plan")}
    features = SimpleNamespace(active=np.broadcast_to(active, SIZE), numbers=now)
    features.categories = categories
    return {found.name: found for found in measure_drift(served, profiles, features)}


def test_another_draw_of_the_same_population_is_stable():
    assert [found.level for found in drift(population(1)).values()] == ["stable"] * 4


def test_a_shift_a_new_category_and_a_lost_column_are_found_and_ranked():
    now = population(1)
    now["age"] += 4
    now["plan"][:200] = "family"
    now["lines"][:] = np.nan
    found = drift(now)
    assert [(name, one.level) for name, one in found.items()] == [
        ("probability", "stable"),
        ("lines", "moved"),
        ("plan", "moved"),
        ("age", "shifting"),
    ]
    assert {one.label: one.now for one in found["plan"].bins}["other"] == 0.1
    assert {one.label: one.now for one in found["lines"].bins}["missing"] == 1


def test_closed_lines_and_other_versions_scores_are_left_out():
    now, active = population(1), np.arange(SIZE) % 2 == 0
    now["age"][~active] = 99
    found = drift(now, active, version=2)
    assert {name: one.level for name, one in found.items()} == dict.fromkeys(
        ("age", "lines", "plan"), "stable"
    )


def test_too_few_subscribers_give_no_figure():
    assert drift(population(1), np.arange(SIZE) < LEAST_SUBSCRIBERS - 1) == {}


def test_an_attribute_that_has_stopped_arriving_is_named_although_its_values_stay():
    def levels(days_behind):
        attributes = {"age": Dated(100, 0, 40.0), "plan": Dated(100 - days_behind, 0, "prepaid")}
        found = drift(population(1), attributes=attributes)
        return found["age"].level, found["plan"].level

    assert levels(6) == ("stable", "stable")
    assert levels(7) == ("stable", "not_arriving")
