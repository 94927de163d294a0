from dataclasses import replace

import numpy as np
import pytest
import torch
from ball_dataset import read_rgba
from PIL import Image

from viewsmith.datasets import read_cameras
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.options.capture import Shard
from viewsmith.exchange.process.events import ignore
from viewsmith.images.convert import over_white, straight_rgba
from viewsmith.kernels.device import CPU
from viewsmith.rendering.sequence import Sequence, render_sequence
from viewsmith.runs.model import load_run


@pytest.fixture
def sequence(ball, tmp_path):
    return Sequence(tmp_path / "shot", read_cameras(ball / "transforms_test.json", (1, 1)), "model")


@pytest.fixture
def render(ball_run):
    model = load_run(ball_run, CPU)
    return lambda sequence: render_sequence(model, sequence, ignore)["rendered"]


def frames(sequence):
    return {path.name: read_rgba(path).tobytes() for path in sequence.folder.glob("*.png")}


def test_a_sequence_resumes_but_keeps_nothing_of_another_model_or_path(render, sequence):
    assert render(sequence) == 3
    sequence.png.colour_file(1).unlink()
    assert render(sequence) == 1
    assert render(replace(sequence, model_id="another")) == 3
    shorter = replace(sequence, model_id="another", cameras=[sequence.cameras[0], sequence.cameras[2]])
    assert render(shorter) == 1
    assert sorted(frames(shorter)) == ["0001.png", "0002.png"]


def test_shards_add_up_to_a_single_run(render, sequence, tmp_path):
    whole = replace(sequence, folder=tmp_path / "whole")
    render(whole)
    assert [render(replace(sequence, shard=Shard(number, 2))) for number in (2, 1)] == [1, 2]
    assert frames(sequence) == frames(whole)


def test_depth_is_far_where_nothing_is_seen(render, sequence):
    render(sequence)
    assert render(replace(sequence, with_depth=True)) == 3
    depth = read_rgba(sequence.png.depth_file(0))
    assert depth[0, 0] == np.float32(1e10)
    assert depth[24, 19] == pytest.approx(3 - 0.8, abs=0.2)


def test_a_frame_that_the_artist_painted_over_is_not_replaced(render, sequence):
    render(sequence)
    Image.new("RGB", (4, 4)).save(sequence.png.colour_file(1))
    before = frames(sequence)
    with pytest.raises(ViewsmithError, match=r"0002\.png"):
        render(replace(sequence, model_id="another"))
    assert frames(sequence) == before


def test_eight_bit_frames_composite_like_the_field_itself():
    straight = torch.rand((40, 40, 4), generator=torch.Generator().manual_seed(0)) ** 3
    premultiplied = torch.cat([straight[..., :3] * straight[..., 3:], straight[..., 3:]], -1)
    found = over_white(straight_rgba(premultiplied))
    assert np.abs(found - (premultiplied[..., :3] + 1 - straight[..., 3:]).numpy()).max() <= 1 / 255


@pytest.mark.parametrize("length", [0, 20, 200, -30])
def test_frames_and_depths_that_were_cut_short_are_rendered_again(render, sequence, length):
    sequence = replace(sequence, with_depth=True)
    render(sequence)
    before = frames(sequence), sequence.png.depth_file(2).read_bytes()
    for file in (sequence.png.colour_file(0), sequence.png.depth_file(2)):
        file.write_bytes(file.read_bytes()[:length])
    assert render(sequence) == 2
    assert (frames(sequence), sequence.png.depth_file(2).read_bytes()) == before


def test_a_depth_whose_end_was_left_as_zeros_is_rendered_again(render, sequence):
    sequence = replace(sequence, with_depth=True)
    render(sequence)
    whole = sequence.png.depth_file(1).read_bytes()
    sequence.png.depth_file(1).write_bytes(whole[:-16] + bytes(16))
    assert render(sequence) == 1
    assert sequence.png.depth_file(1).read_bytes() == whole
