"""What the user asked for: operations, each of which knows its result type, halo and lowering."""
