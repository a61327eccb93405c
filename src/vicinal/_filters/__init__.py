"""What users call. A filter checks its arguments and builds graph nodes."""
