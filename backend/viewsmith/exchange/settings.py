"""Names and defaults on which the panel and the command line agree."""

METHODS = {
    "splats": "Gaussian splats",
    "ngp": "Hash-grid NeRF",
    "nerf": "Original NeRF",
}
DEFAULT_METHOD = "splats"
DEFAULT_SECONDS = 60.0
