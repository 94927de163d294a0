import numpy as np
import pytest

from viewsmith.exchange.files.view_table import SIDE, LogScale, ViewTable, lattice


@pytest.fixture(scope="module")
def view():
    scale, mixing = LogScale(0.01, 4), np.array([[0.8, 0.1, 0.0], [0.2, 0.7, 0.1], [0.0, 0.2, 0.9]], np.float32)
    return ViewTable(scale, lattice(SIDE) ** 1.3 @ mixing)
