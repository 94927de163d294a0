"""The `viewsmith` command on an emulated GPU: python -m gpu_emulator --sm 90 train DATA --device cuda ..."""

import argparse
import os
import sys

from gpu_emulator.processes import environment

parser = argparse.ArgumentParser("python -m gpu_emulator", description=__doc__, allow_abbrev=False)
parser.add_argument("--sm", type=int, default=90, help="the compute capability to compile for")
parser.add_argument("--no-races", action="store_true", help="do not look for races, which is quicker")
parser.add_argument("command", nargs=argparse.REMAINDER, help="what follows `viewsmith`")
given = parser.parse_args()
emulating = environment(capability=given.sm, races=not given.no_races)
os.execve(sys.executable, [sys.executable, "-m", "viewsmith", *given.command], emulating)
