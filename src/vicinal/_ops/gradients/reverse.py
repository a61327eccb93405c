"""Reverse-mode differentiation of a graph of operations (Linnainmaa 1970)."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

from vicinal._compiler.ir import BOOL, F32, F64, Type
from vicinal._ir.graph import in_order
from vicinal._kernels.numbers import is_float
from vicinal._ops.arithmetic import add
from vicinal._ops.elementwise import Fill, converted
from vicinal._ops.global_op import GlobalOp
from vicinal._ops.graph import Expr, Op, Program, leaf_like
from vicinal._records import frozen

_Op_co = TypeVar("_Op_co", bound=Op, covariant=True)

Gradients: TypeAlias = Sequence[Expr | None]  # by input; those at the end may be left out
Rule: TypeAlias = Callable[["BackwardStep[Any]"], Gradients]


class NoGradientError(TypeError):
    """A rule raises it bare, and the walk says which step that was."""


def working_type(dtype: Type) -> Type:
    """Return the type in which the gradient of such pixels is carried."""
    return F64 if dtype == F64 else F32


@frozen
class BackwardStep(Generic[_Op_co]):
    """One use of an operation, with the gradient of its result."""

    op: _Op_co
    result: Expr
    gradient: Expr
    wanted: Sequence[bool]  # by input
    rule: Rule  # of any operation

    @property
    def inputs(self) -> tuple[Expr, ...]:
        return self.result.inputs

    @property
    def parameters(self) -> tuple[Any, ...]:
        return self.result.parameters

    def through(self, equivalent: Callable[..., Expr]) -> Gradients:
        """The gradients of a simpler function of the inputs, which has the same value."""
        leaves = [*map(leaf_like, self.inputs)]
        value = equivalent(*leaves)
        wanted = [leaf for leaf, is_wanted in zip(leaves, self.wanted, strict=True) if is_wanted]
        seed = converted(self.gradient, working_type(value.dtype))
        found = dict(zip(wanted, backpropagate({value: seed}, wanted, self.rule), strict=True))
        changes = dict(zip(leaves, self.inputs, strict=True)) | {seed: seed}
        if value.dtype == self.result.dtype:
            changes.setdefault(value, self.result)
        own = Program(tuple(filter(None, found.values())))
        real = dict(zip(own.outputs, own.replaced(changes), strict=True))
        return [(gradient := found.get(leaf)) and real[gradient] for leaf in leaves]


def backpropagate(seeds: Mapping[Expr, Expr], leaves: Sequence[Expr], rule: Rule) -> Gradients:
    """A gradient has the `working_type` of its image."""
    exprs, moving, gradients, name = in_order(seeds), {*leaves}, {**seeds}, "this step"
    for expr in exprs:
        if any(each in moving and _moves_with(expr, each) for each in expr.inputs):
            moving.add(expr)
    for expr in reversed(exprs):
        if expr.op is None or expr not in moving or expr not in gradients:
            continue
        wanted, name = [each in moving for each in expr.inputs], expr.step or name
        try:
            if not is_float(expr.dtype):
                raise NoGradientError
            parts = rule(BackwardStep(expr.op, expr, gradients[expr], wanted, rule))
        except NoGradientError as error:
            raise NoGradientError(*error.args or [_lack(name)]) from None
        for each, part, is_wanted in zip(expr.inputs, parts, wanted, strict=False):
            if part and is_wanted:
                part = converted(part, working_type(each.dtype))
                gradients[each] = add(gradients[each], part) if each in gradients else part
    return [*map(gradients.get, leaves)]


def _moves_with(expr: Expr, image: Expr) -> bool:
    """Whether a small change of an input may change it. A global step's integers may be keys."""
    if isinstance(expr.op, Fill) or expr.dtype == BOOL:
        return False
    return is_float(expr.dtype) or isinstance(expr.op, GlobalOp) or not is_float(image.dtype)


def _lack(name: str) -> str:
    return f"{name} has no gradient: detach its input, or stop the gradient there"
