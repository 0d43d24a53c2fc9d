"""MLT-DAE on any table with gaps."""

from retainer.training.table.estimator import MltDaeClassifier

__all__ = ["MltDaeClassifier"]
