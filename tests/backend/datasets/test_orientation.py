import numpy as np
import pytest
from PIL import Image
from sample_datasets import INTRINSICS, orbit, save_image, transforms_content, write_content
from scipy.spatial.transform import Rotation

from viewsmith.datasets import load_dataset
from viewsmith.datasets.orientation import find_up, up_from_cameras, upright_from_world
from viewsmith.exchange.camera import Camera, look_at

RIGS = {
    "orbit": orbit(12),
    "steep quarter arc": orbit(24, elevation=6)[:7],
    "forward-facing": [look_at(np.array([x, 0, 0]), np.array([x, 5, 0])) for x in range(5)],
}


@pytest.mark.parametrize("rig", RIGS)
@pytest.mark.parametrize("seed", range(3))
def test_up_is_found_in_a_turned_world(rig, seed):
    turn = np.eye(4)
    turn[:3, :3] = Rotation.random(random_state=seed).as_matrix()
    up = up_from_cameras([Camera(*INTRINSICS.values(), turn @ pose) for pose in RIGS[rig]])
    assert np.degrees(np.arccos(min(1, up @ turn[:3, 2]))) < 3


@pytest.mark.parametrize("up", [(0, 0, 1), (0, 0, -1), (0, -1, 0), (0.6, 0, -0.8)])
def test_the_upright_matrix_is_a_rotation_that_takes_up_to_z(up):
    rotation = upright_from_world(np.array(up, float))[:3, :3]
    np.testing.assert_allclose(rotation @ up, (0, 0, 1), atol=1e-12)
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=1e-12)
    assert np.linalg.det(rotation) > 0


def test_a_phone_held_upright_stores_its_pictures_sideways(tmp_path):
    content = transforms_content([f"{index}.jpg" for index in range(5)])
    exif = Image.Exif()
    exif[0x0112] = 6  # Viewers turn it clockwise, so the stored picture's left side is the top.
    for frame in content["frames"]:
        right, up, back, position = np.array(frame["transform_matrix"]).T
        frame["transform_matrix"] = np.column_stack([-up, right, back, position]).tolist()
        save_image(tmp_path / frame["file_path"], exif=exif)
    assert find_up(load_dataset(write_content(tmp_path, content))).tolist() == [0, 0, 1]
