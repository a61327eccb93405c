"""The function that stands before an original, and sends each call one way or the other."""

from __future__ import annotations

import functools
import importlib
import sys
import time
from types import CodeType, FrameType, FunctionType
from typing import Any

from vicinal._forks import without_forks
from vicinal._patching.covered import INEXACT, SCIPY
from vicinal._patching.profile import Profile
from vicinal._rebinding import Function

# A smaller call takes longer to plan than to run. Starting Vicinal and loading a function's kernels
# pay only once its calls have added up. Pixels decide and not seconds, so that runs repeat.
_LEAST_PIXELS, _LEAST_IN_ALL = 1 << 16, 1 << 20


class Gates:
    """The settings of one patch, and the maker of its functions."""

    def __init__(self, *, exact: bool, eager: bool, profile: Profile | None) -> None:
        self.is_open, self.profile, self._is_exact = True, profile, exact
        self._least, self._least_in_all = (1, 1) if eager else (_LEAST_PIXELS, _LEAST_IN_ALL)

    def before(self, original: Function, module: str) -> Function:
        name, seen = original.__name__, 0

        def objection(size: int) -> str | None:
            nonlocal seen
            if name in INEXACT and self._is_exact:
                return "its result may differ, unless the patch is inexact"
            if size < self._least:
                return "it has no large NumPy array"
            seen += size
            is_worth = seen >= self._least_in_all or name in INEXACT
            return None if is_worth else "it has not yet had enough pixels to repay the start"

        @functools.wraps(original)
        def gate(*arguments: Any, **keywords: Any) -> Any:
            why, start, relay = None, time.perf_counter(), _relay_for(sys._getframe())
            if self.is_open and not (why := objection(_size(arguments or keywords.values()))):
                try:
                    result = _adapters().attempt(module, original, relay, arguments, keywords)
                except Exception as error:  # if the call is at fault, the original says so
                    why = str(error) or type(error).__name__
                else:
                    self._note(module, name, None, start)
                    return result
            try:
                return relay(original, *arguments, **keywords)
            except BaseException as error:
                for _ in ("gate", "relay"):
                    error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                raise  # without those frames
            finally:
                if why:
                    self._note(module, name, why, start)

        # scikit-image counts a function's wrappers to aim warnings, and the relay hides this one.
        vars(gate).update(original=original, __wrapped__=getattr(original, "__wrapped__", original))
        if module == SCIPY:  # pickle finds it by this, and the private module keeps the original
            gate.__module__ = SCIPY
        return gate

    def _note(self, module: str, name: str, why: str | None, start: float) -> None:
        if self.profile:
            self.profile.add(f"{module}.{name}", why, time.perf_counter() - start)


def _relay_for(gate: FrameType) -> Function:
    """Return a function that calls another as if from the line that has called a gate.

    The original's warnings then name that line, and obey the filters for its module.
    """
    caller = gate.f_back or gate
    return FunctionType(_relay_at(caller.f_code.co_filename, caller.f_lineno), caller.f_globals)


@functools.lru_cache(1024)
def _relay_at(file: str, line: int | None) -> CodeType:
    code = (lambda function, /, *own, **keywords: function(*own, **keywords)).__code__
    return code.replace(co_filename=file, co_firstlineno=line or 1)


def _size(arguments: Any) -> int:
    for first in arguments:
        return int(first.size) if type(first).__name__ == "ndarray" else 0
    return 0


@functools.cache
@without_forks()
def _adapters() -> Any:
    return importlib.import_module("vicinal._patching.adapters")
