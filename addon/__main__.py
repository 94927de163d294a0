import sys

from .commands.main import run_and_exit

run_and_exit(sys.argv[1:])
