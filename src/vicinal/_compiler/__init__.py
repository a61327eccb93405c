"""The kernel language, and its renderers to LLVM IR and to C."""
