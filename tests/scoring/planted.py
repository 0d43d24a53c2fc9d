"""Really trained models, on subscribers whose label has one known cause."""

from functools import cache

import numpy as np

from retainer.features.builder import build_features
from retainer.features.inputs import model_inputs
from retainer.features.snapshot import profiles_on
from retainer.profiles.changes import AttributeUpdate, Changes, Sighting, Usage
from retainer.profiles.details import Handset
from retainer.schemas.attributes import DEFAULT_ATTRIBUTES
from retainer.schemas.feeds import CALLS, DATA, SHIPPED_FEEDS
from retainer.serving.repository import ModelRepository
from retainer.training.calibration import calibrate
from retainer.training.examples import Examples, offered_inputs
from retainer.training.export import export
from retainer.training.models import choose_inputs, fit_network
from retainer.training.splits import Split
from tests.builders import TODAY, closed_through


def population(count, seed):
    """Profiles and features; and for each model, who has its cause.

    Churn's is a fall in outgoing calls, and upgrade's an old handset. Data use falls as far in
    as many others, and means nothing.
    """
    rng = np.random.default_rng(seed)
    fewer_calls, old_handset, less_data = rng.random((3, count)) < 0.25
    row, ago = (index.ravel().astype(np.int32) for index in np.indices((count, 90)))
    calls, data = rng.poisson(rng.uniform(4, 9, (2, count, 1))[:, row], (2, len(row), 4)).astype(
        "f"
    )
    calls[fewer_calls[row] & (ago < 30), :2] //= 4
    data[less_data[row] & (ago < 30)] //= 4
    calls[:, 1::2] *= 60
    data[:, 2:] *= 1e7
    bought = TODAY - rng.integers(60, 400, count) - 700 * old_handset
    changes = Changes(
        [str(n) for n in range(count)],
        {CALLS: Usage.of(row, TODAY - ago, calls), DATA: Usage.of(row, TODAY - ago, data)},
        [AttributeUpdate(n, 0, 0, {"age": float(rng.integers(18, 80))}) for n in range(count)],
        [Sighting(n, Handset("Elm", "One", day, day)) for n, day in enumerate(bought.tolist())],
    )
    profiles = profiles_on(changes, TODAY)
    calendar = closed_through(TODAY, unhealthy=range(TODAY - 179, TODAY - 89))
    features = build_features(profiles, calendar, DEFAULT_ATTRIBUTES)
    return profiles, features, {"churn": fewer_calls, "upgrade": old_handset}


@cache
def planted_repository(model, base_folder):
    """A repository whose version 1 of that model has learnt its cause."""
    profiles, features, causes = population(1200, seed=0)
    labels = np.random.default_rng(1).random(len(profiles)) < np.where(causes[model], 0.9, 0.03)
    offered = offered_inputs(model, DEFAULT_ATTRIBUTES, SHIPPED_FEEDS)
    inputs, ids = model_inputs(features, offered), np.array(profiles.ids, object)
    examples = Examples(offered, inputs, ids, features.as_of, labels.astype(np.int8))
    held = np.arange(len(ids)) % 5 == 0
    split = Split(examples.where(~held), examples.where(held), examples.where(held))
    description = choose_inputs(split.fitting, "default")
    network = fit_network(description, split, "default", seed=0, max_epochs=25)
    later = split.validation.inputs_of(description)
    calibration = calibrate(network.logits(later), split.validation.positive)
    repository = ModelRepository(base_folder / f"planted-{model}")
    repository.publish(model, lambda into: export(into, network, description, calibration, later))
    return repository
