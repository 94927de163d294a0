"""Run folders: their checkpoint, the model in it, and the views that it was trained on."""

from viewsmith.runs.checkpoint import are_finite, holding_run, read_tensors, reading_checkpoint, save_checkpoint
from viewsmith.runs.digests import digest_of, digest_of_files, other_views, views_trained_on
from viewsmith.runs.model import Model, load_run

__all__ = [
    "Model",
    "are_finite",
    "digest_of",
    "digest_of_files",
    "holding_run",
    "load_run",
    "other_views",
    "read_tensors",
    "reading_checkpoint",
    "save_checkpoint",
    "views_trained_on",
]
