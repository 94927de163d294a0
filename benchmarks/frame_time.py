"""The time to render one frame, with no file written: the mean over a run's held-out cameras.

python benchmarks/frame_time.py RUN...
"""

import sys
import time
from pathlib import Path

from viewsmith.devices import choose_device
from viewsmith.evaluation import Examination
from viewsmith.exchange.events import ignore
from viewsmith.exchange.run_record import read_record
from viewsmith.runs import load_run


def seconds_per_frame(run: Path) -> float:
    record = read_record(run)
    model = load_run(run, choose_device("auto", record.method, ignore))
    cameras = [view.camera.downscaled(record.downscale) for view in Examination.of(run, model).views]
    model.render(cameras[0])
    started = time.perf_counter()
    for camera in cameras:
        model.render(camera).rgba[0, 0].cpu()  # Waits for a GPU.
    return (time.perf_counter() - started) / len(cameras)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(f"{name}: {seconds_per_frame(Path(name)):.4f} s")
