import pytest
from capture_scenes import empty_scene


@pytest.fixture
def scene():
    return empty_scene()
