"""Settings of `retainer train`."""

from retainer.schemas.section import Section


class TrainingSettings(Section):
    pass
