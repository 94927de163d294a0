"""Instant-NGP (Müller et al. 2022): a multiresolution hash grid, two small networks and an occupancy grid."""
