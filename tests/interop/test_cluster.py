"""Dask arrays, under any chunking and on a real cluster."""

import os
import signal
from pathlib import Path

import chains
import draws
import nuclei
import numpy as np
import pytest
import zarr
from cases import pixels
from checks import assert_matches, assert_same_bits
from harness import library, sweep

import vicinal as vc

pytestmark = pytest.mark.processes


@pytest.fixture
def da():
    return library("dask.array")


@pytest.mark.parametrize("seed", sweep(700_000, 14, 56))
def test_every_filter_under_any_chunking(seed, da):
    case = draws.draw(seed)
    print(case)
    array = da.from_array(
        case.image, chains.random_chunks(np.random.default_rng(seed), case.image.shape)
    )
    result = getattr(vc, case.name)(
        array, *case.arguments, **case.keywords, roi=case.roi, device="cpu"
    )
    assert isinstance(result, da.Array)
    assert_matches(result.compute(), case.expected())


@pytest.mark.parametrize("seed", sweep(200_000, 10, 30))
def test_a_random_chain(seed, da, rng):
    image, chain, expected = chains.draw(seed)
    result = chain(vc.lazy(da.from_array(image, chains.random_chunks(rng, image.shape)))).compute(
        "cpu"
    )
    assert_same_bits(result.compute(), expected)


def _chain(image):
    return vc.white_tophat(vc.gaussian(image, 1), vc.disk(5)) % 64 > 9


def test_a_chain_is_one_task_for_each_chunk(da, device, rng):
    image = pixels(rng, (90, 64), "u2")
    array = da.from_array(image, (30, 32))
    lazy = _chain(vc.lazy(array))
    result = lazy.compute(device)
    assert result.chunks == array.chunks
    assert len(result.dask) - len(array.dask) == 6
    assert "6 for Dask" in lazy.explain("cpu")
    assert_same_bits(result.compute(), _chain(image))


def test_two_filters_of_one_array_keep_their_own_tasks(da):
    array = da.ones((9, 9), chunks=4)
    assert ((vc.box_sum(array, 5) - vc.box_sum(array, 3)).compute() == 16).all()


def test_an_integral_depends_on_few_chunks(da):
    result = vc.integral(da.ones((200, 200), dtype="u1", chunks=10))
    needed = result.dask.layers[result.name][result.name, 19, 19].dependencies
    assert len(needed) == 3
    assert result[-1, -1].compute() == 40_000


def test_rect_sums(da, rng):
    table = vc.integral(pixels(rng, (20, 30, 2), "f4"), pad=True, channel_axis=2, dtype="f2")
    boxes = rng.integers(0, 10, (9, 2)), rng.integers(10, 20, (9, 2))
    result = vc.rect_sums(da.from_array(table, 7), *boxes, channel_axis=2)
    assert_same_bits(result.compute(), vc.rect_sums(table, *boxes, channel_axis=2))


def test_files_and_arrays_join_a_chain_that_saves_to_any_format(da, rng, tmp_path):
    image = pixels(rng, (50, 60), "u1")
    vc.lazy(image).save(tmp_path / "in.tif")
    lazy = (
        vc.erode(vc.lazy(da.from_array(image, 17)) ^ vc.open(tmp_path / "in.tif")[::-1], 3) + image
    )
    for name in ("out.png", "out.zarr"):
        lazy.save(tmp_path / name)
        assert_same_bits(
            vc.open(tmp_path / name), (vc.lazy(vc.erode(image ^ image[::-1], 3)) + image).compute()
        )


def test_chunks_on_a_gpu_stay_there(da, cuda, rng):
    cupy, image = library("cupy"), pixels(rng, (90, 64), "u2")
    result = _chain(da.from_array(image, 30).map_blocks(cupy.asarray)).compute()
    assert isinstance(result, cupy.ndarray)
    assert_same_bits(result.get(), _chain(image))


def test_refusals(da):
    array = da.ones(9, chunks=4)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        vc.erode(array[array > 0], 3)
    with pytest.raises(TypeError, match="out cannot"):
        vc.erode(array, 3, out=np.ones(9))


SCAN = nuclei.load()


def _assert_same_table(table, expected):
    assert table.keys() == expected.keys()
    for name, column in expected.items():
        assert_same_bits(table[name], column)


def test_no_task_of_a_job_holds_the_whole_image(da):
    sizes = []

    def measure(value):
        parts = value if isinstance(value, list | tuple) else [value]
        sizes.extend(part.size for part in parts if isinstance(part, np.ndarray))

    with library("dask.callbacks").Callback(posttask=lambda key, value, *_: measure(value)):
        table = nuclei.measure_cells(da.from_array(SCAN, 100))
    assert 100**2 <= max(sizes) < 2 * 100**2
    _assert_same_table(table, nuclei.measure_cells(SCAN))


def test_labels_distances_and_thresholds_stay_lazy(da):
    def fail(chunk):
        raise AssertionError("it was computed")

    scan = da.ones((20, 20), chunks=7, dtype="u1").map_blocks(fail, meta=SCAN[:0, :0])
    solid = vc.remove_small_objects(vc.fill_holes(scan > vc.threshold_otsu(scan)), 5)
    for result in (vc.label(solid), vc.distance_transform(solid)):
        assert result.chunks == scan.chunks
        with pytest.raises(AssertionError, match="was computed"):
            result.compute()


def test_objects_in_chunks_on_a_gpu(da, cuda):
    cupy = library("cupy")
    cells = nuclei.find_cells(da.from_array(SCAN, 100).map_blocks(cupy.asarray))[1].compute()
    assert isinstance(cells, cupy.ndarray)
    assert_same_bits(cells.get(), nuclei.find_cells(SCAN)[1])


def _fatal_once(array, marker):
    """The worker that first reads the middle chunk dies, and leaves a file to say so."""
    middle, marker = tuple(count // 2 for count in array.numblocks), str(marker)

    def fatal(chunk, block_id):
        if block_id == middle and not Path(marker).exists():
            Path(marker).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    return array.map_blocks(fatal, dtype=array.dtype, meta=array._meta)


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_cluster_that_loses_workers(da, tmp_path):
    """One dies during a chain of filters, and one that holds the rounds of a watershed."""
    distributed = library("distributed")
    zarr.create_array(tmp_path / "in.zarr", data=SCAN, chunks=(100, 100))
    scan, deaths = da.from_zarr(tmp_path / "in.zarr"), [tmp_path / "first", tmp_path / "second"]
    local = dict.fromkeys(("dashboard_address", "worker_dashboard_address"), "127.0.0.1:0")
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", **local
        ) as cluster,
        distributed.Client(cluster),
    ):
        _chain(vc.lazy(_fatal_once(scan, deaths[0]))).save(tmp_path / "out.zarr")
        table = vc.measure(nuclei.find_cells(scan)[1], _fatal_once(scan, deaths[1]))
    assert all(map(Path.exists, deaths))
    assert_same_bits(zarr.open(tmp_path / "out.zarr")[:], _chain(SCAN))
    _assert_same_table(table, nuclei.measure_cells(SCAN))
