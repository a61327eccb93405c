"""What to compute: nodes that know their type, and the input that a region of output needs."""
