"""The algorithms, in the kernel language.

The modules here fix what is computed, down to the order of every addition. `cpu` and `gpu` hold
the schedules, which decide only where and when, and so cannot change a result.
"""
