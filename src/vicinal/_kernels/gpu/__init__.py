"""GPU schedules: a work-group stages a tile in local memory, and threads hold register blocks."""
