"""Gradients of functions of NumPy arrays, on any device, from what PyTorch and JAX would call."""

import numpy as np
from numpy.testing import assert_allclose

from vicinal._api.placeholder import Placeholder
from vicinal._api.traced import Traced
from vicinal._interop.operators import Operator


class Differentiated:
    """A function of lazy images that gives one, as for arrays like these, all of them tracked."""

    def __init__(self, function, arrays, device="cpu"):
        stand_ins = [Placeholder(a.shape, a.dtype.newbyteorder("="), a, True) for a in arrays]
        traced = Traced(lambda images: function(*images), stand_ins, "the function")
        self._operator, self._captured = Operator(traced.program, device), traced.captured

    def _taken(self, arrays):
        every = [*map(np.atleast_1d, arrays), *self._captured]
        return [every[index] for index in self._operator.takes]

    def __call__(self, *arrays):
        return self._operator.run(self._taken(arrays))[0]

    def gradients(self, seed, *arrays):
        """Those of the sum of the result times `seed`."""
        takes, taken = self._operator.takes, self._taken(arrays)
        wanted = tuple(i < len(arrays) and arrays[i].dtype.kind in "fV" for i in takes)
        backward, gives = self._operator.backward(wanted, (True,))
        every, found = [*taken, self(*arrays), seed], [*map(np.zeros_like, arrays)]
        results = backward.run([every[i] for i in backward.takes]) if backward else ()
        for index, result in zip(gives, results, strict=True):
            found[takes[index]] = result.reshape(arrays[takes[index]].shape)
        return found


def assert_slopes(function, arrays, seed, gradients, rng, step=1e-7):
    """Each gradient foretells the change along a random direction. Missing results stay so."""
    exists = np.isfinite(value := function(*arrays))
    for index, gradient in enumerate(gradients):
        direction, ends = rng.normal(size=gradient.shape), []
        for sign in (1, -1):
            moved = [a + sign * step * direction if i == index else a for i, a in enumerate(arrays)]
            ends.append(function(*map(np.asarray, moved))[exists])
        terms = seed[exists] * (ends[0] - ends[1]) / (2 * step)
        noise = (
            1e-13 / step * (abs(seed[exists] * value[exists]).sum() + 1) + 1e-6 * abs(terms).sum()
        )
        assert_allclose(
            (gradient * direction).sum(), terms.sum(), 0, noise, err_msg=f"input {index}"
        )
