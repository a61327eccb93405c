"""Patches a process that finds this folder on its PYTHONPATH. Python imports it by its name."""

import atexit
import importlib
import importlib.util
import os
import sys

_here = os.path.dirname(__file__)
sys.path[:] = [each for each in sys.path if os.path.abspath(each) != _here]

if importlib.util.find_spec("vicinal") and (_options := os.environ.get("VICINAL_PATCH")):
    import vicinal

    _given = {name: name in _options.split(",") for name in ("inexact", "eager", "profile")}
    _patch = vicinal.patch(exact=not _given.pop("inexact"), **_given)
    if _given["profile"]:
        atexit.register(_patch.close)

# Any module of the same name that this one has hidden still runs.
_own = sys.modules.pop(__name__)
if importlib.util.find_spec(__name__):
    importlib.import_module(__name__)
sys.modules.setdefault(__name__, _own)
