"""Scoring a field against held-out views, or against Blender's renders of a shot."""

from viewsmith.evaluation.evaluator import METRICS, Evaluator, held_out

__all__ = ["METRICS", "Evaluator", "held_out"]
