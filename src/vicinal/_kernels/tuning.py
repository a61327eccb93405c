"""The choices that change how work is cut and done, and never its result."""

from __future__ import annotations

from vicinal._records import frozen


@frozen
class Tuning:
    """Tests shrink these sizes, so that small images are cut as finely as huge ones."""

    methods: frozenset[str] = frozenset()  # to take wherever they apply, whatever they cost

    # General kernels, which take as arguments what others have compiled in.
    is_general: bool = False  # take those wherever they apply
    least_sweep: int = 3  # sets of kernels for one kind of graph; from there on, a first call is so
    most_general_pixels: int = 1 << 23  # for each CPU thread; with more, compiling pays at once
    gpu_general_pixels: int = 1 << 19  # likewise, for each compute unit
    least_unrolled: int = 1 << 18  # elements that repay a CPU for compiling their window in

    # Tiles, which bound memory.
    tile_bytes: int = 4 << 20  # for each CPU thread: the next pass finds it in the last-level cache
    gpu_tile_bytes: int = 256 << 20
    least_share: int = 8 << 20  # bytes of a tile that is cut only to spare memory
    gpu_least_share: int = 64 << 20  # a pass over less takes no longer than its launch
    least_side: int = 64  # along a filter axis: a GPU's own tile
    halos_per_tile: int = 8
    longest_scan: int = 1 << 24  # pixels; one thread or one work-group walks along it
    most_mask_rows: int = 4096  # in all layers together; the CPU keeps a few tables for each

    # Launches, which bound time: some tens of milliseconds, for Ctrl-C and for display drivers.
    work_per_core: int = 1 << 29
    largest_band: int = 1 << 27  # elements of an integral

    # A CPU's tasks.
    least_task: int = 1 << 17  # elements read from tables: a few microseconds
    least_band: int = 1 << 17
    widest_row_bytes: int = 4096  # so that the rows being worked on stay in L1
    cached_bytes: int = 20 << 20  # of result a thread: hosts with more threads have larger caches
    shortest_stream: int = 8192  # bytes; each end of a streamed row costs about 200 ns

    # Global operations.
    most_narrow_items: int = 2**31 - 2**24  # that are indexed in 32 bits
    farthest_search: int = 8  # vectors' lengths; a CPU finds longer distances from an envelope
    most_sweeps: int = 24  # of a CPU's propagation, before it turns to a priority queue
    least_table: int = 1 << 16  # slots that are first tried for the labels of an image

    least_strided: int = 1 << 16  # pixels of a copy; NumPy does fewer, which spares a compilation

    # The rows that a long signal is laid out in.
    signal_row: int = 1024  # pixels, or a multiple of that
    halos_per_row: int = 8
    enough_rows: int = 16
    least_thin_length: int = 512  # of the longest axis of an image that is transposed
