"""fishbowl runs an untrusted, self-evolving AI agent safely on a workstation.

These names, `fishbowl.events` and `fishbowl.evaluator` are the whole of the public interface. See docs/api.md.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fishbowl.api.command import Finished, run
    from fishbowl.api.evolution import evolve, init
    from fishbowl.api.history import Entry, history
    from fishbowl.api.traffic import Request, audit
    from fishbowl_orchestrator.errors import FishbowlError

__all__ = ["Entry", "Finished", "FishbowlError", "Request", "audit", "evolve", "history", "init", "run"]

# Each is imported on first use, so that `fishbowl status` does not wait for Docker's client to load.
_HOMES = {
    **dict.fromkeys(("Finished", "run"), "fishbowl.api.command"),
    **dict.fromkeys(("evolve", "init"), "fishbowl.api.evolution"),
    **dict.fromkeys(("Entry", "history"), "fishbowl.api.history"),
    **dict.fromkeys(("Request", "audit"), "fishbowl.api.traffic"),
    "FishbowlError": "fishbowl_orchestrator.errors",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'fishbowl' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)
