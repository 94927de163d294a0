import os
import subprocess
import sysconfig
from pathlib import Path

import viewsmith_addon
from viewsmith.exchange.process.capture_launch import blender_command


def test_a_background_blender_finds_both_packages_with_no_help_from_an_installation():
    python, *launch = blender_command(Path(viewsmith_addon.__file__).parent, "")
    # Without `site`, Python reads no .pth file, and so has no editable install to fall back on.
    libraries = os.environ | {"PYTHONPATH": sysconfig.get_path("platlib")}
    ended = subprocess.run([python, "-S", *launch, "--help"], env=libraries, capture_output=True, text=True)
    assert ended.returncode == 0 and "capture" in ended.stdout, ended.stderr
