"""What an evaluator imports. See docs/evaluators.md."""

from fishbowl_orchestrator.evaluation.api import LIB, Axis, Candidate, Crash, Frame, Mark, Result, Scene

__all__ = ["LIB", "Axis", "Candidate", "Crash", "Frame", "Mark", "Result", "Scene"]
