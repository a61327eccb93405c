"""Stencils that users write. A function is traced with stand-ins for its images and numbers."""
