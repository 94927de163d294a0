"""Capturing and training in rounds, each of which renders the views that the field lacks most."""

from viewsmith.refining.rounds import Job, refine

__all__ = ["Job", "refine"]
