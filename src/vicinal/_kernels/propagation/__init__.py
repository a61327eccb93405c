"""Grey reconstruction and the watershed, as values that propagate until nothing changes.

Each problem is a *rule* by which a pixel's key may fall to what its neighbours offer. A rule is
monotone and so has one fixed point, which any order of updates finds. The devices therefore agree,
although their methods differ. The work is done on copies with a sentinel pixel after each row, a
row after each plane and a plane after each image, so no kernel has to know where an edge lies.
"""
