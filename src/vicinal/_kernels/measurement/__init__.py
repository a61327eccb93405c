"""Totals for each label of an image, and the choice of labels by them.

A thread walks along a line, and sums in registers for as long as it meets one label. It then adds
those sums to the label's slot in a table, atomically. Integer sums do not depend on that order.
"""
