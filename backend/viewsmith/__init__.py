"""Radiance fields for Blender. This file stays empty: Blender imports `viewsmith.exchange` through it."""
