import ast
from pathlib import Path

import bpy


def calls_in(node):
    """Those that are expected to succeed."""
    if isinstance(node, ast.With) and "pytest.raises" in ast.unparse(node.items[0]):
        return
    if isinstance(node, ast.Call):
        yield ast.unparse(node.func)
    for child in ast.iter_child_nodes(node):
        yield from calls_in(child)


def test_some_test_runs_each_operator(fresh):
    files = Path(__file__).parents[1].rglob("*.py")
    called = {call for file in files for call in calls_in(ast.parse(file.read_bytes()))}
    assert dir(bpy.ops.viewsmith)
    assert [name for name in dir(bpy.ops.viewsmith) if f"bpy.ops.viewsmith.{name}" not in called] == []
