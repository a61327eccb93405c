"""The one place that settles what an image means, for Python, the accessor and the command.

Readers only report what a file or a `DataArray` says. `sources` turns that into an image: its
colours, its missing pixels and its scale. Each call then asks `axes` where to run, `lengths` how
large a pixel is, `alpha` what becomes of transparency, `masks` whether integers are labels, and
`values` whether it may go ahead.
"""
