"""Straight-line arithmetic, element by element, that every device shares. See `viewsmith.kernels.binding`."""
