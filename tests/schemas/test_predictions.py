"""What every entry of the table of predictions must have."""

from typing import get_args

import pytest

from retainer.features.builder import DERIVED_INPUTS
from retainer.features.labels import labels_after
from retainer.profiles.batch import Profiles
from retainer.schemas.contract import MODELS, ModelName
from retainer.schemas.days import HORIZON_DAYS
from retainer.schemas.predictions import PREDICTIONS
from retainer.settings.training import ChurnLabel
from tests.builders import TODAY, closed_through


def test_the_table_is_in_the_order_of_the_stored_scores():
    assert tuple(PREDICTIONS) == MODELS == get_args(ModelName)


@pytest.mark.parametrize("model", PREDICTIONS)
def test_its_label_and_baselines_exist(model):
    spec, nobody = PREDICTIONS[model], Profiles.blank(["a", "b"])
    assert spec.wait_days >= HORIZON_DAYS
    assert set(spec.baselines.values()) <= {column.name for column in DERIVED_INPUTS}
    assert labels_after(model, nobody, closed_through(TODAY), TODAY, ChurnLabel()).shape == (2,)


def test_an_undeclared_prediction_gets_nobody_elses_label():
    with pytest.raises(KeyError):
        labels_after("roaming", Profiles.blank(["a"]), closed_through(TODAY), TODAY, ChurnLabel())
