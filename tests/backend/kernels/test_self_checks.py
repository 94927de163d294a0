"""The self-checks on the CPU, which `doctor` holds to stored figures."""

import json
from importlib import import_module
from pathlib import Path

import pytest
from spoilt_steps import SPOILT

from viewsmith.exchange.options.settings import METHODS
from viewsmith.kernels.device import CPU
from viewsmith.methods.common.checking import WrongResults, figures_of


@pytest.mark.parametrize("method", METHODS)
def test_the_stored_figures_are_the_cpus(method, tmp_path):
    check = import_module(f"viewsmith.methods.{method}.check")
    found, fresh = figures_of(check.small_step(CPU)), tmp_path / "check.json"
    rows = (f' "{name}": [{norm:.5g}, {total:.5g}]' for name, (norm, total) in found.items())
    fresh.write_text("{\n" + ",\n".join(rows) + "\n}\n")
    stored = Path(check.__file__).with_suffix(".json")
    advice = f"If the step was meant to change: cp {fresh} {stored}"
    assert json.loads(stored.read_text()).keys() == found.keys(), advice
    try:
        check.check_kernels(CPU)
    except WrongResults as error:
        pytest.fail(f"{error}. {advice}")


@pytest.mark.parametrize("fault", SPOILT)
def test_a_spoilt_step_on_the_cpu_fails_the_check(fault, monkeypatch):
    check, words = SPOILT[fault](monkeypatch, CPU)
    with pytest.raises(WrongResults, match=f"{words}.* differ from the stored figures"):
        check.check_kernels(CPU)
