"""`scipy.ndimage`, with its filters, morphology, measurements and interpolation run by Vicinal.

All else goes to SciPy. The logger "vicinal.ndimage" says at debug level which way each call went.

>>> from vicinal import ndimage
>>> ndimage.uniform_filter(np.uint8([10, 20, 45]), 3)
array([13, 25, 36], dtype=uint8)
"""

from typing import TYPE_CHECKING

from vicinal.ndimage import (  # noqa: F401
    _binary,
    _dispatch,
    _distances,
    _grey,
    _interpolation,
    _labels,
    _linear,
    _ranks,
    _statistics,
)
from vicinal.ndimage._patching import patch, unpatch

globals().update({name: _dispatch.function_named(name) for name in _dispatch.SCIPY})

__all__ = ["patch", "unpatch"]
__all__ += _dispatch.SCIPY

if TYPE_CHECKING:

    def __getattr__(name: str) -> _dispatch.Function: ...
