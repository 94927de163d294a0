"""The rules of the layout that import-linter cannot see."""

import ast
import re
from pathlib import Path

import pytest

from viewsmith.exchange.options.settings import METHODS
from viewsmith.kernels.formulas import pixels
from viewsmith.kernels.formulas.ngp import layout as ngp_layout
from viewsmith.kernels.formulas.splats import layout as splat_layout

ROOT = Path(__file__).parents[1]
BACKEND = ROOT / "backend/viewsmith"
# The one table, and the files in which the same words name dataset formats.
MAY_NAME = re.compile(r"viewsmith/(methods/|exchange/options/settings.py|datasets/)|addon/operators/datasets.py")
RECORDS = {
    name
    for module in (pixels, ngp_layout, splat_layout)
    for name, value in vars(module).items()
    if hasattr(value, "_fields")
}


def decisions_by_method(source):
    """Lines where a method's name is compared, listed or given a name, and is not just a key or a label."""
    lines = []
    for node in ast.walk(ast.parse(source)):
        operands = []
        if isinstance(node, ast.Compare):
            operands = [node.left, *node.comparators]
        elif isinstance(node, ast.Assign | ast.keyword | ast.MatchValue):
            operands = [node.value]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).startswith("load_"):
            operands = node.args
        for operand in operands:
            each = operand.elts if isinstance(operand, ast.Tuple | ast.Set | ast.List) else [operand]
            lines += [part.lineno for part in each if isinstance(part, ast.Constant) and part.value in METHODS]
    return lines


def records_indexed_by_number(source):
    lines = []
    for function in ast.walk(ast.parse(source)):
        if isinstance(function, ast.FunctionDef):
            records = {each.arg for each in function.args.args if getattr(each.annotation, "id", "") in RECORDS}
            subscripts = (node for node in ast.walk(function) if isinstance(node, ast.Subscript))
            lines += [
                node.lineno
                for node in subscripts
                if getattr(node.value, "id", "") in records and isinstance(node.slice, ast.Constant)
            ]
    return lines


def test_no_file_outside_methods_decides_by_a_methods_name():
    assert decisions_by_method('if method in ("ngp", "nerf"):\n    load_method("splats")') == [1, 1, 2]
    files = *BACKEND.rglob("*.py"), *(ROOT / "addon").rglob("*.py")
    found = {file: decisions_by_method(file.read_bytes()) for file in files if not MAY_NAME.search(file.as_posix())}
    assert {file.name: lines for file, lines in found.items() if lines} == {}


@pytest.mark.parametrize("folder", ["formulas", "cpu", "cuda"])
def test_no_kernel_indexes_a_record_by_number(folder):
    assert records_indexed_by_number("def f(sums: Sums):\n    return sums[11]") == [2]
    found = {
        file: records_indexed_by_number(file.read_bytes()) for file in (BACKEND / "kernels" / folder).rglob("*.py")
    }
    assert found and {file.name: lines for file, lines in found.items() if lines} == {}
