"""Global algorithms on images that are never whole in memory, with the bits of a call in memory.

A *method* is written once, as calls of plain functions on blocks and on their summaries. A *driver*
carries those out: a stream at once, and Dask as the tasks of a graph.
"""
