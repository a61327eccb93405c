"""Functions of single pixels, and the kernels for those that have no stencil to fuse with."""
