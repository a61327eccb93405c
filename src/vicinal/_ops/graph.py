"""Operations, and the expressions that apply them. Every call, eager or lazy, is such a graph."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from vicinal._compiler.ir import Type
from vicinal._forks import cached_property
from vicinal._ir.graph import Graph, in_order
from vicinal._ir.nodes import Node, Source
from vicinal._ir.regions import Window
from vicinal._ir.tracing import static
from vicinal._records import frozen

Span: TypeAlias = tuple[int, int]  # the least and the greatest value that integer pixels can hold


class Quantity(IntEnum):
    """What a result's values are, beside its input's. It settles which metadata is still true."""

    OTHER = 0
    DIFFERENCE = 1  # in the input's unit and scale, but without its offset
    LEVEL = 2  # on the input's own scale, as a mean is
    PIXEL = 3  # one of the input's values, as a median is


class Masked(NamedTuple):
    """An image with its validity. A missing pixel may hold anything."""

    pixels: Expr
    valid: Expr | None = None  # a bool image of the same shape; None if nothing is missing
    weight: Expr | None = None  # each pixel's share in a mean, if not 1; 0 where it is missing
    full_weight: float = 1  # the pixel value that has a weight of 1


@frozen
class Op(ABC):
    """An operation. Its fields are structure; weights and the like come as `parameters`."""

    dtype: Type  # of its result

    def shape(self, *inputs: Expr) -> tuple[int, ...]:
        """Return the shape of the result."""
        return inputs[0].shape

    @property
    def halo(self) -> dict[int, tuple[float, float]]:
        """The pixels that an output reads before and after its own, by axis."""
        return {}

    @abstractmethod
    def lower(self, *operands: Any) -> Node:
        """Return the operation's nodes, from its inputs' nodes and then its parameters."""

    def masked(self, *inputs: Masked, parameters: Sequence[Any], fill: bool) -> Masked:
        """Apply it to images with missing pixels. With `fill`, those may get a result."""
        raise TypeError(f"{type(self).__name__} has no rule for missing pixels")

    def quantity(self, parameters: Sequence[Any]) -> Quantity:
        return Quantity.OTHER

    def survey(self, expr: Expr) -> list[Expr]:
        """Return small images that tell which pixels it reads, if that depends on its inputs."""
        return []

    def surveyed(self, arrays: Sequence[Any]) -> tuple[Any, ...]:
        """Return its parameters, once the images of its `survey` have been computed."""
        return ()

    def __call__(self, *inputs: Expr, parameters: Sequence[Any] = ()) -> Expr:
        return Expr(self.shape(*inputs), self.dtype, self, inputs, tuple(parameters))


@frozen
class WindowOp(Op):
    """An operation that slides a window over its one input."""

    window: Window

    @property
    def halo(self) -> dict[int, tuple[float, float]]:
        return {**self.window.halo}


class Exactly(Op):
    """The first input's value with the gradient of the second, a simpler way to nearly it."""

    def lower(self, *operands: Any) -> Node:
        value: Node = operands[0]
        return value


class Expr:
    """An image that an operation makes of others. A leaf has no operation, and may hold pixels."""

    __slots__ = (
        "__weakref__",
        "dtype",
        "image",
        "inputs",
        "op",
        "parameters",
        "shape",
        "span",
        "step",
    )

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: Type,
        op: Op | None = None,
        inputs: tuple[Expr, ...] = (),
        parameters: tuple[Any, ...] = (),
        image: Any = None,
    ) -> None:
        self.shape, self.dtype, self.op = shape, dtype, op
        self.inputs, self.parameters = inputs, parameters
        self.image = image  # an array of any kind, or a file's pixels
        self.step = ""  # the name of the call whose result it is, in a lazy chain
        self.span: Span | None = None  # if arithmetic has made it from narrow pixels


def leaf_like(image: Expr | Node) -> Expr:
    return Expr(static(image.shape), image.dtype)


@frozen(eq=False)
class Program:
    """Any number of outputs, as a function of leaves in a fixed order. It pickles, however deep."""

    outputs: tuple[Expr, ...]
    first_leaves: tuple[Expr, ...] = ()  # they come first, whether they are read or not

    @cached_property
    def exprs(self) -> list[Expr]:
        return in_order((*self.first_leaves, *self.outputs))

    @cached_property
    def leaves(self) -> list[Expr]:
        return [expr for expr in self.exprs if expr.op is None]

    @property
    def images(self) -> list[Any]:
        return [leaf.image for leaf in self.leaves]

    @property
    def parameters(self) -> list[Any]:
        return [value for expr in self.exprs for value in expr.parameters]

    @cached_property
    def structure(self) -> Hashable:
        """Equal for programs that differ only in their images and their parameters' values."""
        number = {expr: index for index, expr in enumerate(self.exprs)}.__getitem__
        steps = [(e.op, len(e.parameters), *map(number, e.inputs)) for e in self.exprs]
        return _Key((*steps, *map(number, self.outputs)))

    def lower(
        self,
        shapes: Sequence[tuple[int, ...]] | None = None,
        parameters: Sequence[Any] | None = None,
    ) -> Graph:
        """The intermediate form: as it is, or for other shapes of the leaves and other values."""
        shapes = shapes or [leaf.shape for leaf in self.leaves]
        pairs = zip(self.leaves, shapes, strict=True)
        sources = tuple(Source(shape, leaf.dtype, ()) for leaf, shape in pairs)
        return Graph(self.lower_over(sources, parameters), sources)

    @np.errstate(under="ignore")  # whatever the user has set, tiny weights become 0
    def lower_over(
        self, images: Sequence[Node], parameters: Sequence[Any] | None = None
    ) -> tuple[Node, ...]:
        """The outputs' nodes, with these in place of the leaves."""
        nodes = dict(zip(self.leaves, images, strict=True))
        values = iter(parameters or self.parameters)
        for expr in self.exprs:
            if expr.op is not None:
                own = [next(values) for _ in expr.parameters]
                nodes[expr] = expr.op.lower(*(nodes[each] for each in expr.inputs), *own)
                assert nodes[expr].dtype == expr.dtype
        return tuple(nodes[expr] for expr in self.outputs)

    def with_parameters(self, values: Sequence[Any]) -> Program:
        """Return the same program with other values of its parameters."""
        new, each = {leaf: leaf for leaf in self.leaves}, iter(values)
        for e in (expr for expr in self.exprs if expr.op):
            inputs, own = (
                tuple(map(new.__getitem__, e.inputs)),
                tuple(next(each) for _ in e.parameters),
            )
            new[e] = Expr(e.shape, e.dtype, e.op, inputs, own)
            new[e].step = e.step
        return Program(tuple(map(new.__getitem__, self.outputs)), self.first_leaves)

    def over(self, images: Sequence[Expr]) -> list[Expr]:
        """The outputs, as functions of other expressions in place of the leaves."""
        return self.replaced(dict(zip(self.leaves, images, strict=True)))

    def replaced(self, changes: Mapping[Expr, Expr]) -> list[Expr]:
        """The outputs, with other expressions in place of some of its own."""
        new = {**changes}
        for e in self.exprs:
            if e.op is not None and e not in new:
                inputs = tuple([new.get(each, each) for each in e.inputs])
                new[e] = Expr(e.shape, e.dtype, e.op, inputs, e.parameters)
                new[e].step = e.step
        return [new.get(expr, expr) for expr in self.outputs]

    def __reduce__(self) -> tuple[Any, ...]:
        return _revive, (self.exprs, self.outputs, self.first_leaves)  # inputs are then in the memo


def _revive(exprs: Sequence[Expr], *fields: Any) -> Program:
    return Program(*fields)


class _Key:
    """A tuple that is hashed only once."""

    __slots__ = ("_hash", "_items")

    def __init__(self, items: tuple[Any, ...]) -> None:
        self._items, self._hash = items, hash(items)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Key) and self._items == other._items
