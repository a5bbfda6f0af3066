"""The `[audit]` settings."""

from fishbowl_orchestrator.settings.fields import Section


class Audit(Section):
    pass
