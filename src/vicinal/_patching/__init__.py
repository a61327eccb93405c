"""Puts Vicinal behind SciPy and scikit-image, in code that nobody edits.

Until a large call comes, nothing here imports either library, or even NumPy.
"""
