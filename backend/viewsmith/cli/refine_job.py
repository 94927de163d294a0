"""The `refine` command: its options are checked, and its Blender is started."""

import tempfile
from pathlib import Path
from typing import Any

from viewsmith.cli.blender_process import find_blender, running_blender
from viewsmith.exchange.options.capture import CaptureSettings
from viewsmith.exchange.options.capture_arguments import Parser, settings_from
from viewsmith.exchange.options.refinement import RefineSettings, add_refine_arguments
from viewsmith.exchange.process.events import EventSink

DESCRIPTION = "Capture and train in rounds, rendering only the views that the field lacks."


def run_refine(options: list[str], report: EventSink) -> dict[str, Any]:
    parser = Parser(prog="viewsmith refine", description=DESCRIPTION)
    add_refine_arguments(parser)
    arguments = parser.parse_args(options)
    goal = RefineSettings.of(arguments)
    if arguments.blend is None or not arguments.blend.is_file():
        parser.error(f"there is no file {arguments.blend}" if arguments.blend else "no .blend file was given")
    # Blender fills in what is left out from the project, so only what was given can be checked here.
    if settings_from(arguments, CaptureSettings(rig_object="stored")).test_views < 1:
        parser.error("refining needs at least one held-out view")
    from viewsmith.exchange.process.lock import lock_folder

    lock = lock_folder(arguments.project, ".refine.lock", "refining")
    with lock, tempfile.TemporaryDirectory(prefix="viewsmith-", ignore_cleanup_errors=True) as request_dir:
        command = ["serve-views", f"--request-dir={request_dir}", *options]
        with running_blender(arguments.blender_command or find_blender(), command) as blender:
            from viewsmith import refining  # While Blender reads the scene.

            job = refining.RefineJob(goal, Path(request_dir), blender.next_result, arguments.device, arguments.preview)
            return refining.refine(job, report)
