"""Names and defaults on which the panel and the command line agree."""

METHODS = {
    "ngp": "Hash-grid NeRF",
    "splats": "Gaussian splats",
    "nerf": "Original NeRF",
}
DEFAULT_METHOD = "ngp"
DEFAULT_SECONDS = 60.0
