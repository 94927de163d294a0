"""Choosing where to compute, and proving that the kernels work there."""
