"""How long a training job takes to end after Cancel, at moments from start-up to mid-run.

python benchmarks/stopping.py DATASET
"""

import subprocess
import sys
import tempfile
import time


def seconds_to_stop(dataset: str, method: str, after: float) -> float:
    with tempfile.TemporaryDirectory() as run:
        command = [sys.executable, "-m", "viewsmith", "--stop-with-stdin", "train", dataset, "--out", run]
        with subprocess.Popen([*command, "--method", method], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as job:
            time.sleep(after)
            cancelled = time.monotonic()
        if job.returncode != 130:
            sys.exit(f"The job ended with {job.returncode}.")
        return time.monotonic() - cancelled


if __name__ == "__main__":
    for name in ("splats", "ngp"):
        print(name, *(f"{seconds_to_stop(sys.argv[1], name, moment):.2f} s" for moment in (0.3, 1.5, 5)))
