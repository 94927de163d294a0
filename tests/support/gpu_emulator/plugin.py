"""With `pytest -p gpu_emulator.plugin --sm 90`, only tests of the GPU run, and they run on the emulator.

Those in `tests/emulated` enter a `FakeGpu` themselves. Any other test that names "triton" is put inside one.
"""

import inspect

import pytest

from gpu_emulator.fake_gpu import FakeGpu


def pytest_addoption(parser):
    parser.addoption("--sm", type=int, default=90, help="the compute capability to compile for")


def pytest_collection_modifyitems(config, items):
    chosen = [item for item in items if _enters_by_itself(item) or _names_triton(item)]
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
    items[:] = chosen


def _enters_by_itself(item):
    return item.path.parent.name == "emulated"


def _names_triton(item):
    return "triton" in item.name or '("triton")' in inspect.getsource(item.function)


@pytest.fixture(scope="session")
def sm(request):
    return request.config.getoption("--sm")


@pytest.fixture(autouse=True)
def _emulated_gpu(request, sm):
    if _enters_by_itself(request.node):
        yield
    else:
        with FakeGpu(sm):
            yield
