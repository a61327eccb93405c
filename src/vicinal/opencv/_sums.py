"""OpenCV's box filters and integrals."""

from __future__ import annotations

from typing import Any

import vicinal as vc
from vicinal import LazyImage
from vicinal._api.compat import F32, F64, I32, U8, U16, U32, Type, is_float
from vicinal.opencv._calls import CENTRE, anchor_in, keywords_for, or_else_opencv, pair, run
from vicinal.opencv._constants import BORDER_DEFAULT


@or_else_opencv
def blur(
    src: Any, ksize: Any, dst: Any = None, anchor: Any = CENTRE, borderType: int = BORDER_DEFAULT
) -> Any:
    """The mean over a box of size (width, height).

    >>> blur(np.uint8([[0, 30, 90]]), (3, 1))
    array([[20, 40, 50]], dtype=uint8)
    """
    return run(_box, src, dst, -1, ksize, anchor, True, borderType)


@or_else_opencv
def boxFilter(
    src: Any,
    ddepth: int,
    ksize: Any,
    dst: Any = None,
    anchor: Any = CENTRE,
    normalize: bool = True,
    borderType: int = BORDER_DEFAULT,
) -> Any:
    """The mean over a box, or its sum.

    >>> boxFilter(np.uint8([[1, 2, 4]]), -1, (3, 1), normalize=False)
    array([[5, 7, 8]], dtype=uint8)
    """
    return run(_box, src, dst, ddepth, ksize, anchor, normalize, borderType)


@or_else_opencv
def sqrBoxFilter(
    src: Any,
    ddepth: int,
    ksize: Any,
    dst: Any = None,
    anchor: Any = CENTRE,
    normalize: bool = True,
    borderType: int = BORDER_DEFAULT,
) -> Any:
    """`boxFilter` of the squares: by default float32 for integers, and float64 for floats.

    >>> sqrBoxFilter(np.uint8([[1, 2, 4]]), -1, (3, 1), normalize=False)
    array([[ 9., 21., 24.]], dtype=float32)
    """
    arguments = ksize, anchor, normalize, borderType
    return run(_box_of_squares, src, dst, ddepth, *arguments, natural=_square_type)


@or_else_opencv
def integral(src: Any, sum: Any = None, sdepth: int = -1) -> Any:
    """The summed-area table, led by zeros: float64, or for uint8 an int32 that wraps.

    >>> integral(np.uint8([[1, 2, 3]]))[1]
    array([0, 1, 3, 6], dtype=int32)
    """
    return run(_integral, src, sum, sdepth or -1, natural=_table_type, sides=_padded)


@or_else_opencv
def integral2(
    src: Any, sum: Any = None, sqsum: Any = None, sdepth: int = -1, sqdepth: int = -1
) -> tuple[Any, Any]:
    """The `integral`, and that of the squares.

    >>> integral2(np.uint8([[1, 2, 3]]))[1][1]
    array([ 0.,  1.,  5., 14.])
    """
    squares = run(
        _integral_of_squares, src, sqsum, sqdepth or -1, natural=lambda _: F64, sides=_padded
    )
    return integral(src, sum, sdepth), squares


def _square_type(source: Type) -> Type:
    return F64 if is_float(source) else F32


def _table_type(source: Type) -> Type:
    return I32 if source == U8 else F64


def _squares(image: LazyImage) -> Any:
    """A square fits twice the bits, whatever the sign."""
    type = F64 if is_float(image.dtype) else {1: U16, 2: U32}.get(image.dtype.itemsize, F64)
    return image.astype(type) ** 2


def _box(
    image: LazyImage, dtype: Type, ksize: Any, anchor: Any, normalize: Any, border: Any
) -> Any:
    keywords = keywords_for(border, anchor_in(size := pair(ksize, "ksize"), anchor))
    filter: Any = vc.box_mean if normalize else vc.box_sum
    return filter(image, size, dtype=dtype, **keywords)


def _box_of_squares(image: LazyImage, *arguments: Any) -> Any:
    return _box(_squares(image), *arguments)


def _integral(image: LazyImage, dtype: Type) -> Any:
    wraps = dtype == I32 and not is_float(image.dtype)
    return vc.integral(image, pad=True, axes=(0, 1), dtype=U32 if wraps else dtype).astype(dtype)


def _integral_of_squares(image: LazyImage, dtype: Type) -> Any:
    return _integral(_squares(image), dtype)


def _padded(rows: int, columns: int) -> tuple[int, int]:
    return rows + 1, columns + 1
