"""nerfstudio's nerfacto on the CPU, as a peer for `speed.py`. It runs in nerfstudio's own environment.

It takes a dataset in NeRF-Synthetic's layout, with the settings that nerfstudio's own Blender benchmark gives nerfacto.
A whole frame would take minutes, so the score and the frame time come from every 16th row and column.
"""

import argparse
import json
import resource
import time
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

_RAYS = 1024  # A quarter of its usual batch, since so short a run needs steps most.
_STRIDE = 16


def load(dataset: Path, split: str, downscale: float) -> tuple[Any, torch.Tensor]:
    """The views, and their images over white."""
    from nerfstudio.data.dataparsers.blender_dataparser import BlenderDataParserConfig
    from nerfstudio.data.datasets.base_dataset import InputDataset

    views = InputDataset(BlenderDataParserConfig(data=dataset).setup().get_dataparser_outputs(split), 1 / downscale)
    return views, torch.stack([views.get_image_float32(index) for index in range(len(views))])


def new_model(views: Any) -> Any:
    from nerfstudio.configs.method_configs import method_configs

    config = method_configs["nerfacto"].pipeline.model
    config.implementation, config.background_color, config.camera_optimizer.mode = "torch", "white", "off"
    config.proposal_initial_sampler, config.near_plane, config.far_plane = "uniform", 2.0, 6.0
    config.disable_scene_contraction, config.distortion_loss_mult = True, 0.0
    config.use_average_appearance_embedding, config.eval_num_rays_per_chunk = False, _RAYS
    with patch("torchmetrics.image.lpip.LearnedPerceptualImagePatchSimilarity"):  # It would download weights.
        return config.setup(scene_box=views.scene_box, num_train_data=len(views))


def train(model: Any, views: Any, images: torch.Tensor, deadline: float) -> int:
    from nerfstudio.configs.method_configs import method_configs
    from nerfstudio.engine.callbacks import TrainingCallbackLocation as When
    from nerfstudio.engine.optimizers import Optimizers
    from nerfstudio.model_components.ray_generators import RayGenerator

    optimisers = Optimizers(method_configs["nerfacto"].optimizers, model.get_param_groups())
    callbacks, rays, step = model.get_training_callbacks(None), RayGenerator(views.cameras), 0
    while time.monotonic() < deadline:
        for callback in callbacks:
            callback.run_callback_at_location(step, When.BEFORE_TRAIN_ITERATION)
        pixels = (torch.rand(_RAYS, 3) * torch.tensor(images.shape[:3])).long()
        outputs, batch = model(rays(pixels)), {"image": images[pixels.unbind(1)]}
        optimisers.zero_grad_all()
        losses = model.get_loss_dict(outputs, batch, model.get_metrics_dict(outputs, batch))
        sum(losses.values(), torch.zeros(())).backward()
        optimisers.optimizer_step_all()
        optimisers.scheduler_step_all(step)
        for callback in callbacks:
            callback.run_callback_at_location(step, When.AFTER_TRAIN_ITERATION)
        step += 1
    return step


def score(model: Any, views: Any, images: torch.Tensor) -> tuple[float, float]:
    """The mean PSNR, and the time that a whole frame would take."""
    model.eval()
    scores, seconds, grid = [], 0.0, (slice(_STRIDE // 2, None, _STRIDE),) * 2
    for index, image in enumerate(images):
        rays, started = views.cameras.generate_rays(index)[grid], time.monotonic()
        colours = model.get_outputs_for_camera_ray_bundle(rays)["rgb"]
        seconds += time.monotonic() - started
        scores.append(-10 * float((colours - image[grid]).square().mean().log10()))
    return sum(scores) / len(scores), seconds / len(scores) * _STRIDE**2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--result", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--downscale", type=float, default=1)
    options, launched = parser.parse_args(), time.monotonic()
    for module in ("nerfstudio.configs.method_configs", "torchmetrics.image.lpip"):
        import_module(module)  # Slow, and no part of training

    views, images = load(options.dataset, "train", options.downscale)
    started = time.monotonic()
    model = new_model(views)
    steps = train(model, views, images, started + options.seconds)
    psnr, frame_seconds = score(model, *load(options.dataset, "test", options.downscale))
    result = {"name": "nerfacto", "seconds": options.seconds, "steps": steps, "psnr": psnr}
    result |= {"start_seconds": started - launched, "frame_seconds": frame_seconds}
    result["peak_bytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # As Linux counts it
    options.result.write_text(json.dumps(result))


if __name__ == "__main__":
    main()
