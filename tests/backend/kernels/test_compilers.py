"""How formulas are bound, and under which names their machine code is cached."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import sample_formulas
import torch

import viewsmith
from viewsmith.kernels.cpu import compiler as cpu_compiler
from viewsmith.kernels.cuda.cache import cache_folder
from viewsmith.kernels.sources import with_imports

LOOP = """
from viewsmith.kernels.cpu.compiler import kernel
from .. import shared

@kernel
def loop():
    pass
"""
NAMES = """
from viewsmith.kernels.cuda.cache import cache_folder
from viewsmith.kernels.deep.deeper.loops import loop
print(loop.py_func.__qualname__, cache_folder())
"""


def test_a_formula_may_use_a_named_tuple_under_numba():
    length_around = cpu_compiler.bind(sample_formulas).length_around
    assert cpu_compiler.numba.njit(lambda x: length_around(x))(2.0) == 5


@pytest.mark.parametrize(("formula", "expected"), [("length_around", 5), ("regrouped", 42)])
def test_named_and_regrouped_tuples_are_compiled_rightly_by_triton(formula, expected):
    """Only the emulator or a GPU can show the second to be wrong, and only under Triton 3.6."""
    triton = pytest.importorskip("triton")
    import triton.language as tl

    from viewsmith.kernels.cuda.compiler import bind

    @triton.jit
    def apply(values, function: tl.constexpr):
        places = values + tl.arange(0, 32)
        tl.store(places, function(tl.load(places)))

    values = torch.full((32,), 2.0, device="cuda" if torch.cuda.is_available() else "cpu")
    apply[1,](values, getattr(bind(sample_formulas), formula), num_warps=1)
    assert values.tolist() == [expected] * 32


def test_editing_a_formula_changes_both_cache_names(tmp_path):
    """The loop reaches it from a deeper folder, through a relative import and an `__init__.py`."""
    package = tmp_path / "viewsmith"
    shutil.copytree(Path(viewsmith.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "kernels/deep/deeper").mkdir(parents=True)
    (package / "kernels/deep/__init__.py").write_text("import viewsmith.kernels.formulas.adam as shared")
    (package / "kernels/deep/deeper/loops.py").write_text(LOOP)

    def names():
        environment = os.environ | {"TRITON_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-c", NAMES], cwd=tmp_path, env=environment, text=True).split()

    before = names()
    with (package / "kernels/formulas/adam.py").open("a") as formula:
        formula.write("EPSILON = 1e-8\n")
    after = names()
    assert before[0] != after[0] and before[1] != after[1]
    assert Path(after[1]).parent == tmp_path / "cache"


def test_an_import_whose_source_is_not_found_raises(tmp_path):
    (tmp_path / "loops.py").write_text("from viewsmith.kernels.moved import formula")
    with pytest.raises(ModuleNotFoundError, match=r"viewsmith\.kernels\.moved"):
        with_imports(tmp_path / "loops.py", "")


def test_the_compiler_is_pointed_at_the_folder_which_children_do_not_nest():
    triton = pytest.importorskip("triton")
    import viewsmith.kernels.cuda.compiler  # noqa: F401

    assert Path(triton.knobs.cache.dir) == cache_folder()


def test_only_our_own_long_unused_cache_folders_are_deleted(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    ours = cache_folder().name
    days_unused = {ours: 90, "viewsmith-" + "a" * 12: 90, "viewsmith-" + "b" * 12: 2, "viewsmith-notes": 90, "A1": 90}
    for name, days in days_unused.items():
        (tmp_path / name / "kernel").mkdir(parents=True)
        os.utime(tmp_path / name, (time.time() - days * 86400,) * 2)
    cache_folder()
    assert set(days_unused) - {folder.name for folder in tmp_path.iterdir()} == {"viewsmith-" + "a" * 12}


def test_a_command_that_loaded_triton_ends_without_a_word_about_leaks():
    pytest.importorskip("triton")
    script = "import viewsmith.kernels.cuda.splats.rasteriser; from viewsmith.cli import main; main()"
    ended = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True, check=True)
    assert ended.stderr == ""
