"""Training a run, from its dataset to its checkpoint."""

from viewsmith.training.loop import train
from viewsmith.training.plan import TrainRequest

__all__ = ["TrainRequest", "train"]
