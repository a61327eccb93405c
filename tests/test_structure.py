"""The source's modules import each other in no circle, and its classes have names of their own."""

import ast
import graphlib
from collections import Counter
from pathlib import Path

import grimp

import vicinal


def test_no_modules_import_each_other():
    """Imports inside functions count too. Sorting raises on a circle, and names it."""
    graph = grimp.build_graph("vicinal", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len([*graphlib.TopologicalSorter(imports).static_order()]) > 400


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_bytes()) for path in Path(vicinal.__file__).parent.rglob("*.py"))
    classes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    counts = Counter(node.name.lstrip("_") for node in classes)
    assert not [name for name, count in counts.items() if count > 1]
