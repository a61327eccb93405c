"""The loops that the CPU's schedules share."""
