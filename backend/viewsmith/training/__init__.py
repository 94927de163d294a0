"""Training a run, from its dataset to its checkpoint."""
