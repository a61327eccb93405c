"""Each operation's result type and halo are those of what it lowers to."""

import numpy as np
import pytest
from samples import apply, every_filter

import vicinal as vc
from vicinal._ops.graph import Program


@every_filter
@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32])
def test_an_operation_knows_what_its_lowering_reads_and_gives(name, dtype):
    program = Program((apply(name, vc.lazy(np.zeros((200, 200), dtype)), (7, 4))._expr,))
    for expr in (each for each in program.exprs if each.op and each.op.halo):
        (leaf,) = (vc.lazy(np.zeros(each.shape, each.dtype))._expr for each in expr.inputs)
        graph = Program((expr.op(leaf, parameters=expr.parameters),)).lower()
        assert (graph.shape, graph.outputs[0].dtype) == (expr.shape, expr.dtype)
        read = graph.regions_for((range(100, 101),) * 2)[graph.sources[0]]
        for (span,), (before, after) in zip(read, expr.op.halo.values(), strict=True):
            assert (span.start, span.stop) == (max(100 - before, 0), 101 + after)
    assert any(each.op and each.op.halo for each in program.exprs)


def test_values_are_no_part_of_the_structure():
    def structure(shape=(9, 9), sigma=1.0, level=3, mode="reflect", cval=0.0):
        blurred = vc.gaussian(vc.lazy(np.ones(shape)), sigma, mode=mode, cval=cval)
        return Program(((blurred > level)._expr,)).structure

    assert structure() == structure((5, 70), 1.1, 4.5)
    changes = {}, {"sigma": 2.0}, {"mode": "constant"}, {"mode": "constant", "cval": -0.0}
    assert len({structure(**change) for change in changes}) == len(changes)
