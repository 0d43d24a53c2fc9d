"""Settings that say how to read an operator's files."""

from retainer.schemas.section import Section


class FileSettings(Section):
    pass
