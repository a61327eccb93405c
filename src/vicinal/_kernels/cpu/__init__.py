"""CPU schedules: each task walks down a strip of the image, keeping a ring of rows in cache."""
