"""The public functions that find objects in an image, and measure them."""
