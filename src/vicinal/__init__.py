"""Image filters, objects and measurements, with the same bits on every device.

Every function takes these keywords, where they have a meaning:

:mode: What lies past the edge of `a b c d`: "reflect" (b a | a b), "mirror" (c b | a b),
    "nearest", "wrap", "constant", or "ignore" to leave those pixels out.
:cval: The value past the edge under "constant", by default 0. The image's type must hold it.
:anchor: The index of the window that lies on the output pixel; by default size // 2.
:axes: The one to three axes to work along, as numbers or as letters such as "zyx". By default
    they are the space axes of a file, or all but `channel_axis` of an array.
:channel_axis: An axis of channels, which is left out of the axes to work along.
:roi: A tuple of slices. The result is f(image)[roi], at the cost of that region alone.
:dtype: The result's type. Conversion rounds to nearest and saturates.
:out: Where to write. It may be a strided view, or overlap the input.
:nodata: A value that marks missing pixels. They are left out of every window, and stay missing.
:mask: A bool array that is false where pixels are missing. A masked array or a file says so itself.
:fill: Give a missing pixel a result, if its window holds a valid one.
:premultiply: Take the last channel as alpha, and weigh the colours by it. Blurs of a file
    that has an alpha do so by default.
:spacing: The size of a pixel, so that a sigma or a radius is in its unit. Distances, derivatives
    and measurements take a calibrated file's by default.
:memory: The most that the work may take besides its input and its result, such as "2GB".
:temp_dir: A folder for what does not fit the memory. The default is the system's.
:radius: Where a Gaussian's window ends, in pixels. By default that is at four sigmas.
:device: "cpu", "cuda", "opencl", "cuda:1" and so on. The default, "auto", leaves an array on its
    device, and sends one on the host to a GPU only if that pays for the transfer.

A lazy image, from `lazy` or `open`, gives a lazy image, and a Dask array or a `DataArray` gives
one of its kind.
"""

import importlib as _importlib

import lazy_loader as _lazy_loader

from vicinal._forks import without_forks as _without_forks

__version__ = "0.2.0"

# The names are listed in __init__.pyi. Each is imported when it is first used.
_find, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name in ("load_ipython_extension", "unload_ipython_extension"):
        return getattr(_importlib.import_module("vicinal._patching.patch"), name)
    if name not in __all__:
        return _find(name)  # which raises
    with _without_forks():
        globals()[name] = found = _find(name)
    return found
