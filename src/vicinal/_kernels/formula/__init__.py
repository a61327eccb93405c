"""Formulas: any arithmetic on the cells of a window, as a user's stencil describes it."""
