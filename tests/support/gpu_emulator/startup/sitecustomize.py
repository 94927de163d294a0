"""Python imports this as it starts under `gpu_emulator.processes.environment`."""

import atexit
import json
import os

from gpu_emulator.fake_gpu import FakeGpu
from gpu_emulator.processes import SETTINGS

atexit.register(FakeGpu(**json.loads(os.environ[SETTINGS])).__enter__().close)
