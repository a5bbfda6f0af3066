"""What `evaluator/evaluate.py` is written with. It defines `evaluate`, and may define `AXES`, `smoke` and `held_out`."""

from fishbowl_orchestrator.evaluation.api import LIB, Axis, Candidate, Crash, Frame, Mark, Result, Scene

__all__ = ["LIB", "Axis", "Candidate", "Crash", "Frame", "Mark", "Result", "Scene"]
