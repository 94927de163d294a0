import pytest
from ball_dataset import write_ball

from viewsmith.exchange.process.events import ignore
from viewsmith.training.job import train
from viewsmith.training.plan import TrainRequest


@pytest.fixture(scope="session")
def ball(tmp_path_factory):
    return write_ball(tmp_path_factory.mktemp("ball") / "boule café")


@pytest.fixture(scope="session")
def ball_run(ball):
    """Copy it before changing it."""
    run = ball.with_name("run")
    train(TrainRequest(ball, run, "ngp", steps=200), ignore)
    return run
