"""`patch`, and the extension for IPython."""

from __future__ import annotations

import contextlib
import os
import sys
from types import FunctionType, ModuleType
from typing import Any

from vicinal._patching.covered import COVERED, SCIPY, public_module
from vicinal._patching.gates import Gates
from vicinal._patching.imports import ImportWatcher
from vicinal._patching.processes import variables
from vicinal._patching.profile import Profile
from vicinal._rebinding import Function, Rebinding


def patch(*, exact: bool = True, eager: bool = False, profile: bool = False) -> Patch:
    """Put Vicinal behind `scipy.ndimage` and scikit-image, in this process and in those it starts.

    A patched call gives what the original gives, with floats within rounding. One that cannot, or
    that would be slower, goes to the original.

    Parameters
    ----------
    exact
        False adds the functions whose results differ where pixels tie, such as `watershed`.
    eager
        True sends small calls to Vicinal too. That is slower, but lets small tests try the patch.
    profile
        True prints each function's calls and time, and where it ran and why, when the patch ends.

    Returns
    -------
    context manager
        The patch lasts until its `with` block ends, or until its `close` is called.

    Examples
    --------
    >>> from skimage import measure
    >>> with vc.patch():
    ...     int(measure.label(np.eye(1024, dtype=bool), connectivity=1).max())
    1024
    """
    gates = Gates(exact=exact, eager=eager, profile=Profile() if profile else None)
    return Patch(gates, ["inexact"] * (not exact) + ["eager"] * eager)


class Patch(contextlib.ExitStack):
    """One patch. Its `options` are for the processes that start under it."""

    def __init__(self, gates: Gates, options: list[str]) -> None:
        super().__init__()
        self.gates, self._rebinding = gates, Rebinding()
        if _ACTIVE:  # the inner patch takes over for as long as it lasts
            (outer := _ACTIVE[-1]).lift()
            self.callback(outer.lay)
        self._variables, self._watcher = variables(options), ImportWatcher(self._imported)
        self.lay()
        _ACTIVE.append(self)
        self.callback(self._end)

    def lay(self) -> None:
        self._before = {name: os.environ.get(name) for name in self._variables}
        os.environ.update(self._variables)
        sys.meta_path.insert(0, self._watcher)
        modules = [module for name, module in list(sys.modules.items()) if public_module(name)]
        self._rebinding.add({k: v for m in modules for k, v in self._substitutes(m).items()})
        self.gates.is_open = True

    def lift(self) -> None:
        self.gates.is_open = False  # for any reference that lives on
        sys.meta_path.remove(self._watcher)
        self._rebinding.undo()
        for name, value in self._before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})

    def _end(self) -> None:
        while _ACTIVE[-1] is not self:
            _ACTIVE[-1].close()
        _ACTIVE.pop().lift()
        if self.gates.profile:
            self.gates.profile.show()

    def _imported(self, module: ModuleType) -> None:
        self._rebinding.add(self._substitutes(module), module)

    def _substitutes(self, module: ModuleType) -> dict[Function, Function]:
        public = public_module(module.__name__) or ""
        home = f"{SCIPY}._" if public == SCIPY else module.__name__
        found = (vars(module).get(name) for name in COVERED[public])
        own = (f for f in found if isinstance(f, FunctionType) and f.__module__.startswith(home))
        return {each: self.gates.before(each, public) for each in own}


_ACTIVE: list[Patch] = []
_OF_SHELLS: dict[int, Patch] = {}


def load_ipython_extension(shell: Any) -> None:
    _OF_SHELLS[id(shell)] = patch()


def unload_ipython_extension(shell: Any) -> None:
    _OF_SHELLS.pop(id(shell)).close()
