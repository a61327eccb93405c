"""The kinds of array that filters take, and the devices that hold them."""
