"""Runs graphs: whole, by tiles or by blocks, through one kind of executable and one cache."""
