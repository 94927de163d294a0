import os
import subprocess
import sys


def test_a_path_outside_the_code_page_does_not_fail_a_finished_job(ball, tmp_path):
    command = [sys.executable, "-m", "viewsmith", "convert", ball, "--to", "ngp", "--out", tmp_path / "Łukasz"]
    ended = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert ended.returncode == 0 and rb"\u0141ukasz" in ended.stdout, ended.stderr
