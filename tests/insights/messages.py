"""Small ways to make scores and alerts."""

import datetime

from retainer.alerts.policy import alert_id
from retainer.schemas.days import start_of, to_date
from retainer.schemas.outputs import Alert, ModelScore, Score
from tests.builders import TODAY


def score(name, percentile=50.0, at_ms=1, day=TODAY, active=True, version=1, shadow=None):
    churn = ModelScore(percentile / 128, percentile, version)  # exact in 32 bits
    return Score(name, to_date(day), at_ms, active, churn, None, shadow and {"churn": shadow})


def alert(name, day=TODAY, rule="retention", model="churn", withheld=None, **fields):
    raised_at = start_of(day, datetime.UTC) + datetime.timedelta(hours=9)
    about = alert_id(name, rule, day), name, rule, model, to_date(day), raised_at
    fields = {"reasons": ["no activity for 9 days"], "missing_inputs": []} | fields
    return Alert(*about, 0.5, 99.0, 1, 0, withheld=withheld, **fields)
