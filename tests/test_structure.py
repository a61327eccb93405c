"""The source's imports, the names of its classes, and its docstrings."""

import ast
import graphlib
import re
from collections import Counter
from pathlib import Path

import grimp

import vicinal


def test_no_modules_import_each_other():
    """Imports inside functions count too. Sorting raises on a circle, and names it."""
    graph = grimp.build_graph("vicinal", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len([*graphlib.TopologicalSorter(imports).static_order()]) > 400


def _nodes(*kinds):
    trees = (ast.parse(path.read_bytes()) for path in Path(vicinal.__file__).parent.rglob("*.py"))
    return (node for tree in trees for node in ast.walk(tree) if isinstance(node, kinds))


def test_the_first_line_of_each_docstring_stands_alone():
    """It ends a sentence, and starts with no word that leans on something unsaid."""
    leaning = r"(Its?|They|Their|Th(at|ose|ese|is)|Of|In|For|With|As|If|From|By|The same)\b"
    texts = map(ast.get_docstring, _nodes(ast.Module, ast.ClassDef, ast.FunctionDef))
    lines = (text.splitlines()[0] for text in texts if text)
    assert not [line for line in lines if re.match(leaning, line) or not line.endswith(".")]


def test_no_two_classes_share_a_name():
    classes = _nodes(ast.ClassDef)
    counts = Counter(node.name.lstrip("_") for node in classes)
    assert not [name for name, count in counts.items() if count > 1]
