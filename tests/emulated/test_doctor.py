"""The `viewsmith` command, and the process in which it checks the GPU, both on the emulator."""

import json
import subprocess
import sys

from gpu_emulator.processes import environment

from viewsmith.exchange.options.settings import METHODS


def test_doctor_accepts_the_card_and_auto_remembers_that_it_is_slower(sm):
    def said(*arguments):
        emulating = environment(capability=sm, races=False)
        return subprocess.run([sys.executable, *arguments], env=emulating, stdout=subprocess.PIPE, check=True).stdout

    findings = json.loads(said("-m", "viewsmith", "doctor", "--json"))
    for method in METHODS:
        assert findings[method].startswith(f"passed its check on Emulated sm_{sm}, at ")
    choosing = "from viewsmith.devices.selection import *\n"
    choosing += "[print(choose_device(n, 'splats', print)) for n in ('auto', 'cuda')]"
    slower, _, automatic, _, named = said("-c", choosing).decode().splitlines()  # So no check reported its progress.
    assert "times as long as the CPU" in slower and (automatic, named) == ("cpu", "cuda:0")
