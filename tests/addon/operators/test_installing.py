"""The real installer, run from the real wheel. Its pip finds only a stand-in for uv, so nothing is downloaded."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import bpy
import pytest

from viewsmith_addon import preferences
from viewsmith_addon.jobs import installing
from viewsmith_addon.jobs.runner import runner
from viewsmith_addon.worker.installation import Installation

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-ins are scripts")

# It notes each call. The environment that it makes has a `python` that is this script again, and answers for `doctor`.
STUB_UV = """#!python
import json, os, shutil, sys
from pathlib import Path

arguments = sys.argv[1:]
with open(os.environ["STUB_CALLS"], "a") as calls:
    print(json.dumps({"arguments": arguments, "environment": dict(os.environ)}), file=calls)
if os.environ.get("STUB_FAILS_AT") in arguments:
    sys.exit(os.environ.get("STUB_SAYS", "No space left on device"))
if "venv" in arguments:
    Path(arguments[-1], "bin").mkdir(parents=True)
    shutil.copy(__file__, Path(arguments[-1], "bin/python"))
if "doctor" in arguments:
    result = {"kind": "result", "values": {"device": "an abacus"}}
    Path(arguments[arguments.index("--events") + 1]).write_text(json.dumps(result) + "\\n")
"""


def write_stub_wheel(folder):
    with zipfile.ZipFile(folder / "uv-0.11.0-py3-none-any.whl", "w") as wheel:
        script = zipfile.ZipInfo("uv-0.11.0.data/scripts/uv")
        script.external_attr = 0o100755 << 16
        wheel.writestr(script, STUB_UV)
        wheel.writestr("uv-0.11.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: uv\nVersion: 0.11.0\n")
        wheel.writestr("uv-0.11.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("uv-0.11.0.dist-info/RECORD", "")


@pytest.fixture
def installation(fresh, addon_zip, tmp_path, monkeypatch):
    """As an extension has it, in a Blender that may go online."""
    with zipfile.ZipFile(addon_zip) as archive:
        (wheel,) = (archive.extract(name, tmp_path / "my add-ons") for name in archive.namelist() if ".whl" in name)
    installation = Installation(tmp_path / "my backend", Path(wheel))
    for module in (preferences, installing):
        monkeypatch.setattr(module, "private_installation", lambda: installation)
    write_stub_wheel(tmp_path)
    offline = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": tmp_path, "PIP_CONFIG_FILE": os.devnull}
    for name, value in (offline | {"STUB_CALLS": tmp_path / "calls", "VIRTUAL_ENV": "another"}).items():
        monkeypatch.setenv(name, str(value))
    for name in ("VIEWSMITH_PYTHON", "UV_SYSTEM_CERTS"):
        monkeypatch.delenv(name, raising=False)
    bpy.context.preferences.system.use_online_access = True
    yield installation
    bpy.context.preferences.system.use_online_access = False


def take_calls():
    file = Path(os.environ["STUB_CALLS"])
    calls = [json.loads(line) for line in file.read_text().splitlines()]
    file.unlink()
    return calls


def test_the_backend_is_installed_checked_and_refreshed_offline_after_an_update(installation):
    bpy.ops.viewsmith.install_backend()
    assert (runner.status.outcome, installation.state) == ("The backend is ready, on an abacus.", "ready")
    assert preferences.current_backend().python == installation.python
    venv, install, doctor = take_calls()
    assert "--managed-python" in venv["arguments"]
    assert {f"viewsmith[formats] @ {installation.wheel.as_uri()}", "--torch-backend=auto"} < set(install["arguments"])
    assert "VIRTUAL_ENV" not in install["environment"] and install["environment"]["UV_SYSTEM_CERTS"] == "1"
    assert Path(install["environment"]["UV_CACHE_DIR"]).parent == installation.home
    assert doctor["arguments"][-1] == "doctor"

    with zipfile.ZipFile(installation.wheel, "a") as wheel:
        wheel.writestr("newer", "")
    assert installation.state == "outdated"
    bpy.context.preferences.system.use_online_access = False
    bpy.ops.viewsmith.check_backend()
    assert (runner.status.outcome, installation.state) == ("The backend works, on an abacus.", "ready")
    assert take_calls()[0]["arguments"][:3] == ["--offline", "pip", "install"]


def test_package_index_only_fetches_no_python_and_picks_no_torch(installation, monkeypatch):
    monkeypatch.setattr(installing, "matches_gpu", lambda: False)
    bpy.ops.viewsmith.install_backend()
    venv, install, _ = (call["arguments"] for call in take_calls())
    assert venv == ["venv", "--no-project", "--python", sys.executable, str(installation.environment)]
    assert "--torch-backend=auto" not in install


@pytest.mark.parametrize(("step", "stage"), [("install", "Installing PyTorch"), ("doctor", "Checking the backend")])
def test_a_failed_step_is_explained_and_leaves_the_backend_missing(installation, monkeypatch, step, stage):
    monkeypatch.setenv("STUB_FAILS_AT", step)
    with pytest.raises(RuntimeError, match=f"{stage}.*No space left on device"):
        bpy.ops.viewsmith.install_backend()
    assert installation.python.exists() and installation.state == "missing"


@pytest.mark.parametrize("needs_network", [False, True])
def test_a_refresh_goes_online_only_if_it_must(installation, monkeypatch, needs_network):
    bpy.ops.viewsmith.install_backend()
    take_calls()
    with zipfile.ZipFile(installation.wheel, "a") as wheel:
        wheel.writestr("newer", "")
    if needs_network:
        monkeypatch.setenv("STUB_FAILS_AT", "--offline")
    bpy.ops.viewsmith.check_backend()
    installs = [call["arguments"][0] for call in take_calls() if "install" in call["arguments"]]
    assert installation.state == "ready" and installs == ["--offline", "pip"][: 1 + needs_network]


def test_a_long_error_is_shown_from_its_start_and_a_button_opens_the_rest(installation, monkeypatch):
    assert not bpy.ops.viewsmith.open_install_log.poll()
    said = "Resolved 40 packages\nerror: invalid peer certificate\n" + "  hint: advice that goes on\n" * 50
    monkeypatch.setenv("STUB_FAILS_AT", "install")
    monkeypatch.setenv("STUB_SAYS", said)
    with pytest.raises(RuntimeError, match="Installing PyTorch failed: invalid peer certificate"):
        bpy.ops.viewsmith.install_backend()
    opened = []
    monkeypatch.setattr(subprocess, "check_call", lambda command: opened.append(Path(command[-1])))
    bpy.ops.viewsmith.open_install_log()
    assert said in opened[0].read_text(encoding="utf-8")
