"""3D Gaussian Splatting (Kerbl et al. 2023), on a schedule of a few thousand steps."""
