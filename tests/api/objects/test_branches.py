import numpy as np
from numpy.testing import assert_allclose

import vicinal as vc


def test_each_kind_of_branch():
    rows = "#.#.....#.", ".#.....#.#", ".#......#.", ".#........", "#.#.##...#"
    table = vc.branches([[cell == "#" for cell in row] for row in rows], spacing=2)
    kinds = {kind: table["length"][table["kind"] == kind] / 2 for kind in {*table["kind"]}}
    assert_allclose(kinds.pop("junction-end"), [2**0.5] * 4)
    assert_allclose(kinds.pop("cycle"), [4 * 2**0.5])
    assert {k: v.tolist() for k, v in kinds.items()} == {
        "junction-junction": [2],
        "end-end": [1],
        "point": [0],
    }
    assert table["skeleton"].tolist() == [1, 1, 2, 1, 1, 1, 3, 4]


def test_nothing_has_no_branches():
    assert {*map(len, vc.branches(np.zeros((0, 4))).values())} == {0}
