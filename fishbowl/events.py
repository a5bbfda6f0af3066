"""What an `on_event` callback is given. Later versions may add kinds, so ignore those that you do not know."""

from fishbowl_orchestrator.events import Event, Notice, Paused, Recorded, Resumed, Stage, Started, Voted

__all__ = ["Event", "Notice", "Paused", "Recorded", "Resumed", "Stage", "Started", "Voted"]
