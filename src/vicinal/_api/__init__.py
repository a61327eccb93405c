"""What users call: each function checks its arguments, and builds a graph of operations."""
