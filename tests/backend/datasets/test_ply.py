import numpy as np
import pytest

from viewsmith.datasets.points import read_points
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.files.ply import read_vertices, write_points

HEADER = """ply
format {} 1.0
comment Vertical axis: z
element note 1
property uchar flag
element vertex 2
property double x
property float32 y
property float z
property {colour} blue
property {colour} green
property {colour} red
element face 1
property list uchar int vertex_indices
end_header
"""


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
@pytest.mark.parametrize(
    ("colour", "code", "full"), [("uchar", "u1", 255), ("ushort", "u2", 65535), ("float", "f4", 1)]
)
def test_points_are_read_by_name_in_any_encoding(tmp_path, encoding, colour, code, full):
    rows = [(1, 2, 3, 0, 0, full), (4, 5, 6, full, 0, 0)]
    header = HEADER.format(encoding, colour=colour)
    if encoding == "ascii":
        body = "9\n" + "".join(" ".join(map(str, row)) + " \n" for row in rows) + "3 0 1 1\n"
        content = (header + body).replace("\n", "\r\n").encode()
    else:
        order = "<" if "little" in encoding else ">"
        dtype = ",".join(order + each for each in ["f8", "f4", "f4", code, code, code])
        content = header.encode() + b"\t" + np.array(rows, dtype).tobytes() + bytes(13)
    (tmp_path / "a.ply").write_bytes(content)
    points = read_points(tmp_path / "a.ply")
    assert (points.positions.tolist(), points.colours.tolist()) == ([[1, 2, 3], [4, 5, 6]], [[255, 0, 0], [0, 0, 255]])
    assert read_vertices(tmp_path / "a.ply").comments == ("Vertical axis: z",)


def test_map_coordinates_keep_their_millimetres(tmp_path):
    positions = np.array([[512_345.001, 5_412_345.002, 310.003], [512_346.004, 5_412_347.005, 312.006]])
    write_points(tmp_path / "a.ply", positions, np.zeros((2, 3), np.uint8))
    np.testing.assert_array_equal(read_points(tmp_path / "a.ply").positions, positions)


def test_a_cut_file_is_refused(tmp_path):
    write_points(tmp_path / "a.ply", np.eye(3), np.zeros((3, 3), np.uint8))
    (tmp_path / "a.ply").write_bytes((tmp_path / "a.ply").read_bytes()[:-1])
    with pytest.raises(ViewsmithError, match="ends after 2 of 3"):
        read_vertices(tmp_path / "a.ply")
