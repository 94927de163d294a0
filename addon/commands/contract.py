"""How a module adds its commands to the add-on's command line."""

import argparse
from collections.abc import Callable

from viewsmith.exchange.process.events import EventSink

Run = Callable[[argparse.Namespace, EventSink], None]
AddCommand = Callable[[str, Run], argparse.ArgumentParser]  # The help text is the docstring of what is run.
