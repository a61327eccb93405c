"""The intermediate form: a graph of nodes, each of which knows the input that its output needs."""
