"""Global algorithms on images that are never whole in memory, with the bits of a call in memory.

An algorithm's *rule for blocks* is written once, beside its kernels, as calls of plain functions on
blocks and on their summaries. A *driver* carries those out: at once, or as the tasks of Dask.
"""
