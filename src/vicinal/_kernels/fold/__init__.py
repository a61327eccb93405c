"""Folds: a loop over a list of a window's cells, whose length is not compiled in."""
