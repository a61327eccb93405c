"""Tests of a pixel's neighbours, for a whole word of pixels at once.

Objects have full connectivity, and the background has the least.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from vicinal._compiler.ir import I32
from vicinal._compiler.language import (
    Value,
    Variable,
    constant,
    repeating,
)

Offset: TypeAlias = tuple[int, ...]
Neighbours: TypeAlias = Mapping[Offset, Value]  # a word of bits for each offset but the centre


def _degree(offset: Offset) -> int:
    return sum(map(abs, offset))


def is_candidate(near: Neighbours) -> Value:
    """Whether a pixel lies on the border, and has at least two neighbours."""
    any_one, *others = near.values()
    any_two = constant(0, any_one.type)
    for bits in others:
        any_one, any_two = any_one | bits, any_two | any_one & bits
    faces = (bits for offset, bits in near.items() if _degree(offset) == 1)
    return any_two & ~functools.reduce(operator.and_, faces)


def _count_is(words: Sequence[Value], wanted: int) -> Value:
    """Return where so many of some words have their bit set, by adders of three at a time."""
    column, matches = [*words], ~constant(0, words[0].type)
    while column:
        carries = []
        while len(column) > 1:
            (a, b, *third), column = column[:3], column[3:]
            column.append(a ^ b ^ third[0] if third else a ^ b)
            carries.append(a & b | (a ^ b) & third[0] if third else a & b)
        matches &= column[0] if wanted & 1 else ~column[0]
        column, wanted = carries, wanted >> 1
    return matches


def simple_among(near: Neighbours, candidates: Value) -> Value:
    """Return the candidates whose deletion would leave the topology as it is.

    That is so if the part of a pixel's surface that no neighbour touches is one piece with an Euler
    number of 1 (Kong 1995).
    """
    free = dict[Offset, Value]()  # for each face, edge and corner
    for cell in sorted(near, key=_degree):
        sides = (
            free[(*cell[:a], 0, *cell[a + 1 :])]
            for a, step in enumerate(cell)
            if step and _degree(cell) > 1
        )
        free[cell] = functools.reduce(operator.and_, sides, ~near[cell])
    edges = [cell for cell in free if _degree(cell) == 2]
    signed = [~bits if cell in edges else bits for cell, bits in free.items()]
    simple = candidates & _count_is(signed, 1 + len(edges))
    return simple if len(edges[0]) == 2 else _connected_among(free, edges, simple)


def _connected_among(free: Neighbours, edges: Sequence[Offset], candidates: Value) -> Value:
    """Return the candidates whose free faces all join, by a flood over the free edges."""
    reached, unseeded = dict[Offset, Variable](), candidates
    for face in (cell for cell in free if _degree(cell) == 1):
        reached[face] = Variable("reached", unseeded & free[face])
        unseeded &= ~free[face]

    def apart() -> Value:
        left = (free[face] & ~each.value for face, each in reached.items())
        return candidates & functools.reduce(operator.or_, left)

    sweeps = Variable("sweeps", constant(0, I32))
    with repeating(lambda: apart().differs(0) & (sweeps.value < len(reached) - 1)):
        for edge in edges:
            a, b = (reached[f] for f in reached if sum(map(operator.mul, f, edge)) == 1)
            passed = (a.value | b.value) & free[edge]
            a.value, b.value = a.value | passed, b.value | passed
        sweeps.value += 1
    return candidates & ~apart()
