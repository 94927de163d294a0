"""Kernels that ignore or misread one of their inputs, on one device only.

Each entry of `SPOILT` takes `monkeypatch` and the device. It returns the check that must then fail, and a pattern for
the result that it must name.
"""

from functools import partial

import torch

from viewsmith.kernels import dispatch
from viewsmith.kernels.dispatch import new_rasteriser
from viewsmith.kernels.formulas.splats.layout import OptimiserParams
from viewsmith.methods.ngp import check as ngp_check
from viewsmith.methods.splats import check as splat_check


def _splats(words, monkeypatch, device, rates=None, target=None, raster=None):
    def spoilt_rasteriser(where, *tensors):
        loops = new_rasteriser(where, *tensors)
        sound = loops.train_step

        def train_step(given_raster, given_target, loss, given_rates):
            seen = raster(given_raster) if raster else given_raster
            photo = target(given_target) if target else given_target
            return sound(seen, photo, loss, rates(given_rates) if rates else given_rates)

        if where == device:
            loops.train_step = train_step
        return loops

    monkeypatch.setattr(splat_check, "new_rasteriser", spoilt_rasteriser)
    return splat_check, words


def _ngp(words, monkeypatch, device, buffers=None, params=None):
    sound = dispatch.new_train_step

    def new_train_step(given):
        if given.network.table.device != device.tensors:
            return sound(given)
        train_step = sound(buffers(given) if buffers else given)
        return lambda each: train_step(params(each) if params else each)

    monkeypatch.setattr(dispatch, "new_train_step", new_train_step)
    return ngp_check, words


def _ngp_rate(factor, monkeypatch, device):
    sound = dispatch.adam_step

    def adam_step(values, *rest, rate):
        sound(values, *rest, rate=rate * factor if values.device == device.tensors else rate)

    monkeypatch.setattr(dispatch, "adam_step", adam_step)
    return ngp_check, "Adam steps"


def _scaled(names, factor):
    return lambda rates: rates._replace(**{name: getattr(rates, name) * factor for name in names})


def _first_samples_only(target):
    """As a kernel that takes one of a shrunken pixel's samples, and not their mean."""
    corners = target.rgba[:: target.downscale, :: target.downscale]
    return target._replace(rgba=corners.repeat_interleave(target.downscale, 0).repeat_interleave(target.downscale, 1))


def _unmasked(buffers):
    return buffers._replace(cache=buffers.cache._replace(valid=torch.ones_like(buffers.cache.valid)))


_RATES = [name for name in OptimiserParams._fields if not name.startswith("beta")]
_FACTORS = 0, -1, 5
SPOILT = {
    **{f"splat rates times {k}": partial(_splats, "changes", rates=_scaled(_RATES, k)) for k in _FACTORS},
    **{f"splats without the rate {name}": partial(_splats, "changes", rates=_scaled([name], 0)) for name in _RATES},
    "splats without masks": partial(_splats, "step 2", target=lambda target: target._replace(valid=None)),
    "splats without depth": partial(_splats, "step 2", target=lambda target: target._replace(depth=None)),
    "splats without shrinking photos": partial(_splats, "step 2", target=_first_samples_only),
    "splats without dropout": partial(_splats, "step 2", raster=lambda raster: raster._replace(keep_probability=1.0)),
    **{f"ngp rate times {k}": partial(_ngp_rate, k) for k in _FACTORS},
    "ngp without masks": partial(_ngp, "(losses|errors)", buffers=_unmasked),
    "ngp without depth": partial(_ngp, "gradients", params=lambda params: params._replace(depth_weight=0.0)),
    "ngp without contraction": partial(
        _ngp, "contracted space", buffers=lambda buffers: buffers._replace(grid=buffers.grid._replace(contracted=0.0))
    ),
}
