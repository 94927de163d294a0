"""Capturing and training in rounds, each of which renders the views that the field lacks most."""

from viewsmith.refining.rounds import RefineJob, refine

__all__ = ["RefineJob", "refine"]
