"""The algorithms, in the kernel language, with a folder for each family.

A family's `node` module has its node of the intermediate form. Beside it lie the arithmetic, which
fixes what is computed down to the order of every addition, and the `cpu` and `gpu` schedules, which
decide only where and when, and so cannot change a result. The folders `cpu` and `gpu` here hold the
loops and tiles that the schedules of all families share.
"""
