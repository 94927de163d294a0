"""Numba loops. A thread owns what it adds to, so results repeat exactly."""
