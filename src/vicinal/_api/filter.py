"""A filter: a function that builds one expression of its image."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from vicinal._api.arguments import typed_as
from vicinal._api.chains import extended, remade
from vicinal._api.data_arrays import on_data_arrays
from vicinal._api.function import Function
from vicinal._api.keywords import Call, Keywords, WindowKeywords
from vicinal._api.lazy import LazyImage
from vicinal._api.meaning import alpha
from vicinal._api.meaning.axes import of_tensor
from vicinal._api.meaning.sources import Meant
from vicinal._api.meaning.values import check_same_scale, check_unpacked
from vicinal._api.missing import COMPLETE, Validity
from vicinal._api.nesting import nested, refilled
from vicinal._api.numbers import as_parameter, fixed
from vicinal._api.variables import NO_VARIABLES, Variables, is_numbers, may_vary
from vicinal._compiler.ir import BOOL
from vicinal._devices.host import native
from vicinal._interop.arrays import is_compiling, is_plain, is_tracked
from vicinal._interop.binding import Binding
from vicinal._interop.calls import call
from vicinal._interop.site import Site
from vicinal._io.metadata import Metadata
from vicinal._io.xarrays import is_data_array
from vicinal._ir.access import Pick
from vicinal._ir.graph import Graph
from vicinal._ir.regions import Box
from vicinal._ir.tracing import decide, example, is_traced, static
from vicinal._ir.types import pixel_type
from vicinal._kernels.pointwise.functions import Convert
from vicinal._ops.elementwise import mapped
from vicinal._ops.graph import Expr, Masked, Program, Quantity
from vicinal._ops.guards import held_by
from vicinal._ops.indexing import cropped
from vicinal._ops.masking import masked, premultiplied
from vicinal._planner.planner import Placement
from vicinal._planner.views import Layout
from vicinal._runtime.buffers import Buffer
from vicinal._runtime.cache import CACHE, Entry
from vicinal._runtime.signatures import freeze, size_of

_Arguments: TypeAlias = tuple[tuple[Any, ...], dict[str, Any], tuple[Hashable, ...]]

_Public = TypeVar("_Public", bound=Callable[..., Any])

_ABSENT = inspect.Parameter.empty


def takes_footprint(function: _Public) -> _Public:
    """Let a call without one reach our checks: Python's would not mention SciPy's `size=`."""
    public = inspect.signature(function)
    function.__defaults__ = (_ABSENT,) * (function.__code__.co_argcount - 1)
    function.__signature__ = public  # type: ignore[attr-defined]
    return function


@dataclass
class _FilterStep(Entry):
    """A call of a filter on images of one shape and type."""

    program: Program  # of the pixels, any validity and any variables, into the first two
    picks: list[Pick]  # where its result lies in its input
    plain: Program  # as if nothing were missing

    def over(
        self, image: Expr, validity: Validity, variables: Sequence[LazyImage]
    ) -> tuple[Expr, Validity]:
        more = (each._validity.marked(each._expr) for each in variables)
        pixels, *valid = self.program.over([image, *filter(None, [validity.valid]), *more])
        return pixels, validity.of(next(iter(valid), None))

    def metadata(self, before: Metadata, shape: Sequence[int]) -> Metadata | None:
        """Return what is still true of the result."""
        if not self.picks:
            return None
        after = before.mixed(_mixed(self.plain)).picked(
            self.picks, shape, self.program.outputs[0].shape
        )
        return after.of_quantity(_quantity(self.plain))


def _quantity(program: Program) -> Quantity:
    kinds = (decide(expr.op.quantity, expr.parameters) for expr in program.exprs if expr.op)
    return min(kinds, default=Quantity.PIXEL)


def _mixed(program: Program) -> set[int]:
    """Return the axes along which a program reads neighbours."""
    return {a for e in program.exprs if e.op for a, halo in e.op.halo.items() if any(halo)}


class Filter(Function):
    """A function whose `build` takes a `Call` and its own arguments, and gives an expression.

    The first few of those may be `parameters`, which are bound at the call, so that a new value
    needs no new plan. `build` then reads them only through `apply` and `decide`.
    Its `variables` may reach `build` as expressions: see `variables`.
    """

    needs_arrays = False

    def __init__(
        self,
        name: str,
        argument: str,  # the name of the first of its own
        build: Callable[..., Expr],
        keywords: type[Keywords] = WindowKeywords,
        parameters: int = 0,
        image_name: str = "image",
        variables: Variables = NO_VARIABLES,
        in_values: int | None = None,  # the place of an argument that is in the image's own values
    ) -> None:
        super().__init__(name, keywords, image_name, [0])
        self.argument, self.build, self.parameters = argument, build, parameters
        self.variables, self.in_values = variables, in_values

    def laid_out(self, image: Any, own: tuple[Any, ...], keywords: Any) -> tuple[Any, ...]:
        """Return its arguments as one tuple, in which arrays are values, and then any variables."""
        if not may_vary(image, own, keywords):
            return (own,)
        own, variables = self.variables.taken(image, own, keywords, self.argument)
        return own, *variables

    def __call__(self, image: Any, own: tuple[Any, ...], keywords: Any) -> Any:
        """Take a shorter way for a lone array, on which a small filter runs in microseconds."""
        cls, mask = image.__class__, keywords.get("mask") if keywords else None
        if cls is not np.ndarray and not isinstance(image, Buffer):
            if is_compiling():
                return super().__call__(image, own, keywords)
            if cls is LazyImage and mask is None and "out" not in keywords:
                laid = self.laid_out(image, own, keywords)
                if len(laid) == 1:
                    return self._lazily(image, *laid, **keywords)
            elif is_data_array(image):  # its names settle which arguments vary
                keywords |= typed_as(out := keywords.pop("out", None), keywords)
                return on_data_arrays(lambda x, **k: self(x, own, k), [image], keywords, out)
            if is_plain(image):
                return super().__call__(image, own, keywords)
            if is_tracked(image):
                return self._track(image, own, keywords)
        if mask is not None and (mask.__class__ is not cls or not mask.shape or is_tracked(mask)):
            return super().__call__(image, own, keywords)
        if may_vary(image, own, keywords):
            taken, *variables = self.laid_out(image, own, keywords)
            if variables:
                return super().__call__(image, own, keywords)
            own = taken
        out = asked = None
        if keywords:
            out, asked = keywords.pop("out", None), keywords.pop("device", None)
            keywords.pop("mask", None)
        signature = self, freeze(keywords) if keywords else None, *map(freeze, own)
        given = (image,) if mask is None else (image, mask)
        if out is None:
            return call(self, (own, keywords, signature), signature, given, 0, asked)
        return call(self, (own, keywords, signature), signature, (out, *given), 1, asked)

    def _track(self, image: Any, own: tuple[Any, ...], keywords: Any) -> Any:
        """A training step waits on the host, so a lone image goes straight to its trace."""
        is_alone = keywords.keys().isdisjoint(("out", "mask")) and all(
            map(is_numbers, keywords.values())
        )
        if not (is_alone and image.shape) or may_vary(image, own, keywords):
            return super().__call__(image, own, keywords)
        key = self, image.__class__, image.shape, image.dtype, freeze(own), freeze(keywords)
        if (traced := CACHE.get(key)) is None:
            # A copy, since the cache notes a size on each entry, and holds this one already.
            traced = copy.copy(self._compiled.traced((image, own), keywords)[0])
            CACHE.add(key, traced, traced.size + size_of(key))
        traced.is_recent = True
        return traced.tracked([image])

    def bind(self, arguments: _Arguments, site: Site) -> Binding:
        (own, keywords, signature), count = arguments, self.parameters
        own = static(own)  # they may be those of a function that is being traced
        assumed = (
            of_tensor(site.placement.inputs[0].shape) if site.adapter.has_channels_first else None
        )

        def build(placement: Placement, values: Sequence[Any]) -> Graph:
            typed = {**keywords, **typed_as(placement.outs and placement.outs[0], keywords)}
            image = self._leaf(placement.inputs[0])
            masks = [Expr(each.shape, native(each.dtype)) for each in placement.inputs[1:]]
            validity = COMPLETE.narrowed(image, keywords.get("nodata"), next(iter(masks), None))
            call = Call(image, typed, assumed)
            _, result = self._result(call, validity, (*values, *own[count:]))
            marked = validity.of(result.valid).marked(result.pixels)
            program = Program((cropped(marked, call.box(marked.shape)),), (image, *masks))
            return program.lower()

        # Weights of another shape are sure to need another plan.
        structure = (
            *signature[:2],
            *signature[2 + count :],
            count and getattr(own[0], "shape", None),
            bool(assumed),
        )
        return Binding(
            site.executable(structure, build, (own[:count], signature[2 : 2 + count])), site
        )

    def _leaf(self, image: Layout | LazyImage) -> Expr:
        leaf = Expr(image.shape, pixel_type(image.dtype, self.image_name))
        if not image.shape:
            raise ValueError(f"{self.image_name} must have at least one axis")
        return leaf

    def _check_names(self, call: Call, own: Sequence[Any]) -> None:
        if "size" in call.keywords and self.argument == "footprint":
            size = call.keywords["size"]
            raise TypeError(f"{self.name} takes a size as its footprint: pass footprint={size}")
        call.check_names(self.name, self.known)
        if any(each is _ABSENT for each in own):
            what = self.argument if own[0] is _ABSENT else f"argument after the {self.argument}"
            raise TypeError(f"{self.name} is missing its {what}")

    def _result(self, call: Call, validity: Validity, own: Sequence[Any]) -> tuple[Program, Masked]:
        """Return the program for a plain image, and the result for this one."""
        self._check_names(call, own)
        plain = Program((self.build(call, *own),), (call.image,))
        image, fill = Masked(call.image, validity.valid), call.flag("fill")
        if call.keywords.get("mode") == "constant" and validity.valid and validity.nodata:
            _check_border(call, validity.nodata)
        if (axis := _weighing_axis(call, plain)) is not None:
            return plain, premultiplied(plain, image, axis, fill=fill)
        return plain, masked(plain, image, fill=fill) if image.valid else Masked(plain.outputs[0])

    def _step(
        self, image: LazyImage, own: Sequence[Any], keywords: Mapping[str, Any], more: list[Expr]
    ) -> _FilterStep:
        own = refilled(own, iter(more), Variables) if more else own
        leaves = [leaf := self._leaf(image)]
        validity = image._validity
        if validity.valid:
            leaves.append(Expr(leaf.shape, BOOL))
            validity = validity.of(leaves[-1])
        plain, result = self._result(call := Call(leaf, keywords, image._metadata), validity, own)
        box, grown = call.box(result.pixels.shape), result.pixels.shape
        outputs = tuple(cropped(each, box) for each in (result.pixels, result.valid) if each)
        program = Program(outputs, (*leaves, *more))
        if not image._history.is_array:
            program.lower(parameters=example(program.parameters))  # raises now what computing would
        return _FilterStep(program, _picks(box, grown, image.shape), plain)

    def step(self, given: LazyImage, laid: tuple[Any, ...], keywords: dict[str, Any]) -> LazyImage:
        (own, *variables), count, shared = laid, self.parameters, {**keywords}
        own = *nested(as_parameter, own[:count]), *fixed(own[count:])
        mask, asked = shared.pop("mask", None), shared.pop("device", None)
        image = given._narrowed(shared.get("nodata"), mask)
        metadata, validity = image._metadata, image._validity
        forms: tuple[Any, ...] = (
            image.shape,
            image.dtype,
            metadata
            and (metadata.axis_keys, metadata.alpha_axis, alpha.weighs(metadata, Quantity.PIXEL)),
            bool(validity.valid),
        )
        more = [self.variables.leaf(each, own) for each in variables]
        forms += tuple((leaf.shape, leaf.dtype, freeze(leaf.image)) for leaf in more)
        if is_traced((own, image.shape)):  # it holds only within that trace
            step = self._step(image, own, shared, more)
        else:
            key = self, freeze(shared), freeze(own), *forms, freeze(validity.nodata)
            step = CACHE.get(key) or self._step(image, own, shared, more)
            if key not in CACHE:
                CACHE.add(key, step, 2 * size_of(key))
            step.is_recent = True
        if metadata and metadata.is_packed:
            self._check_packed(metadata, step, own)
        if metadata and metadata.is_labels and _quantity(step.plain) == Quantity.PIXEL:
            image = remade(
                image,
                image._meant._replace(pixels=held_by(image._masked, step.plain.outputs[0].dtype)),
            )
        expr, validity = step.over(image._expr, validity, variables)
        meant = Meant(expr, metadata and step.metadata(metadata, image.shape), validity)
        if metadata and metadata.alpha_axis is not None:

            def filtered(picture: Expr) -> Expr:
                bare = Meant(picture, metadata, image._validity._replace(opacity=None))
                return self.step(
                    remade(image, bare), laid, keywords | {"dtype": picture.dtype}
                )._expr

            meant = _with_alpha(meant, image, step, keywords, filtered)
        if image._expr.span and expr.dtype.itemsize > 2 and _quantity(step.plain) >= Quantity.LEVEL:
            meant.pixels.span = image._expr.span
        return extended(
            self.name,
            meant.pixels,
            [image, *variables],
            expr.shape,
            meant.metadata,
            asked,
            meant.validity,
        )

    def _check_packed(self, metadata: Metadata, step: _FilterStep, own: Sequence[Any]) -> None:
        """Refuse scaled values, unless the result keeps the scale and no argument depends on it."""
        check_same_scale([metadata], self.name)
        has_values = self.in_values is not None and own[self.in_values] is not None
        if has_values or _quantity(step.plain) == Quantity.OTHER:
            check_unpacked(metadata, self.name)


def _weighing_axis(call: Call, plain: Program) -> int | None:
    """Return the axis whose last channel weighs the others: as asked, or else by a file's alpha."""
    if call.flag("premultiply"):
        axis = call.channel_axis or 0
        if (channels := call.image.shape[axis]) < 2:
            raise ValueError(
                f"premultiply needs colours and then alpha, but there are {channels} channels"
            )
        return axis
    known = call.metadata
    if "premultiply" in call.keywords or not known or known.alpha_axis is None:
        return None
    is_window = (mixed := _mixed(plain)) and known.alpha_axis not in mixed
    return known.alpha_axis if is_window and alpha.weighs(known, _quantity(plain)) else None


def _with_alpha(
    result: Meant,
    image: LazyImage,
    step: _FilterStep,
    keywords: Mapping[str, Any],
    filtered: Callable[[Expr], Expr],
) -> Meant:
    """Return a filter's result with the alpha of its picture, unless the filter blurs that.

    `filtered` applies the same filter to another picture, and keeps that one's type.
    """
    assert image._metadata
    quantity, is_asked = _quantity(step.plain), keywords.get("premultiply")
    is_blurred = quantity >= Quantity.LEVEL and (is_asked or not image._metadata.is_on_ground)
    is_moved = not step.picks or any(pick.start < 0 for pick in step.picks)
    if is_moved or is_asked is False or (is_blurred and image.dtype != BOOL):
        picture = image._validity.opacity or image._expr
        is_retyped = picture is not image._expr or picture.dtype != result.pixels.dtype
        is_followed = is_retyped and is_blurred and not is_moved and picture.shape == image.shape
        opacity = filtered(picture) if is_followed else None
        return result._replace(validity=result.validity._replace(opacity=opacity))
    box = zip(step.picks, result.pixels.shape, strict=True)
    return alpha.kept(result, image[*(slice(p.start, p.start + n) for p, n in box)]._meant)


def _check_border(call: Call, nodata: float) -> None:
    if repr(call.cval) == repr(nodata):
        raise ValueError(
            f"cval is the no-data value {nodata}, but a constant border is valid: "
            'pass mode="ignore" to leave it out'
        )


def _convert(call: Call) -> Expr:
    return mapped(Convert(call.image.dtype, call.dtype(call.image.dtype)), call.image)


CONVERT = Filter("convert", "", _convert)  # a copy, as `dtype` or into `out`


def _picks(box: Box, grown: Sequence[int], shape: Sequence[int]) -> list[Pick]:
    """A padded integral has grown at its start. The sums of boxes lie nowhere in their table."""
    spans = enumerate(zip(box, grown, shape, strict=True)) if len(box) == len(shape) else ()
    return [Pick(axis, span.start - (longer - n)) for axis, (span, longer, n) in spans]
