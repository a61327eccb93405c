"""The tiles that the GPU's schedules share."""
