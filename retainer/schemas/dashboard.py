"""Settings of the dashboard."""

from retainer.schemas.section import Section


class DashboardSettings(Section):
    pass
