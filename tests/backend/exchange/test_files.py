import numpy as np
import pytest

from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.files.names import frames_in
from viewsmith.exchange.files.versions import read_versioned, write_versioned
from viewsmith.exchange.srgb import linear_from_srgb, srgb_from_linear


def test_frames_come_in_order_of_number_and_without_other_files(tmp_path):
    for name in ("10000.png", "9999.png", "0002.png", "2.png", "3.png", "0000.png", "0004 copy.png", "0005.tif"):
        (tmp_path / name).touch()
    found = [(number, file.name) for number, file in frames_in(tmp_path).items()]
    assert found == [(2, "0002.png"), (9999, "9999.png"), (10000, "10000.png")]


def test_a_file_of_another_version_asks_for_an_update(tmp_path):
    write_versioned(tmp_path / "file.json", 2, {"views": 3})
    assert read_versioned(tmp_path / "file.json", 2) == {"views": 3}
    with pytest.raises(ViewsmithError, match=r"file.json has format version 2.*version 1\. Update"):
        read_versioned(tmp_path / "file.json", 1)


@pytest.mark.parametrize("content", ["[1]", "3", "{}", '"version"'])
def test_a_file_without_a_version_is_damaged(tmp_path, content):
    (tmp_path / "file.json").write_text(content)
    with pytest.raises(ValueError, match="no version"):
        read_versioned(tmp_path / "file.json", 1)


def test_the_srgb_curves_have_the_standards_values_and_undo_each_other():
    shown, linear = np.array([0, 0.02, 0.5, 1], np.float32), np.array([0, 0.001548, 0.214041, 1], np.float32)
    np.testing.assert_allclose(linear_from_srgb(shown), linear, atol=1e-6)
    np.testing.assert_allclose(srgb_from_linear(linear), shown, atol=1e-5)
