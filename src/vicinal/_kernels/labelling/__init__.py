"""Connected components: labels, and the choice of whole components by seeds or by size.

A batch is one flat string of bits, whatever its width. A *run* is a stretch of a row with one
non-zero value, and the runs are numbered from 1 in C order.

1. Summarise: mark the pixels that are set and those that start a run, and count the runs.
2. Merge: join the runs that touch, in a union-find forest. A word's contacts with an earlier row
   take a few bitwise operations (Hennequin et al. 2018). Each root is its object's first run, so
   counting the roots gives SciPy's numbering on every device.
3. Finish: write each run's label, or whether it is kept.

Run 0 has no pixels. Seeds join it, which makes a flood fill cost the same along any path.
"""
