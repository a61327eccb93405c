"""NIfTI, against nibabel."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
from checks import assert_same_bits

import vicinal as vc

VOXELS = np.random.default_rng(0).integers(0, 999, (9, 8, 7), np.int16)  # X, Y and Z
AFFINE = np.array([[0, -1.5, 0, 90], [0.6, 0, -1.6, -12], [0.8, 0, 1.2, 7], [0, 0, 0, 1]])


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _opened(name="scan.nii", voxels=VOXELS, affine=AFFINE):
    (image := nibabel.Nifti1Image(voxels, affine)).header.set_xyzt_units("mm", "sec")
    nibabel.save(image, name)
    return vc.open(name)


@pytest.mark.parametrize("name", ["scan.nii", "scan.nii.gz"])
def test_a_scan_goes_round(name):
    scan = _opened(name)
    assert (scan.axis_names, scan.spacing, scan.units[0]) == ((*"zyx",), (2, 1.5, 1), "mm")
    vc.erode(scan, 3).save(name)
    assert_same_bits(np.asarray(nibabel.load(name).dataobj), vc.erode(VOXELS, 3))
    np.testing.assert_allclose(nibabel.load(name).affine, AFFINE, atol=1e-6)
    assert [path.name for path in Path().iterdir()] == [name]


@pytest.mark.parametrize(
    "change",
    [
        lambda scan: scan[1:, ::-2, 3:],
        lambda scan: scan[4],
        lambda scan: scan[:, 3],
        lambda scan: scan.transpose("xzy"),
        lambda scan: vc.resize(scan[1:], (3, 4, 18), interpolation="linear", antialias=False),
        lambda scan: vc.rotate(scan, 90, axes="yx", expand=True),
    ],
)
def test_each_voxel_stays_at_its_point_in_space(change):
    points = nibabel.affines.apply_affine(AFFINE, np.moveaxis(np.indices(VOXELS.shape), 0, -1))
    change(_opened(voxels=points @ [1, 10, 100])).save("out.nii")
    result = nibabel.load("out.nii")
    values = np.atleast_3d(result.get_fdata())
    indices = np.moveaxis(np.indices(values.shape), 0, -1)
    expected = nibabel.affines.apply_affine(result.affine, indices) @ [1, 10, 100]
    np.testing.assert_allclose(values[1:-1], expected[1:-1], atol=1e-2)


def test_scans_on_other_grids_are_refused_until_one_is_resampled():
    flipped = nibabel.Nifti1Image(VOXELS, AFFINE).slicer[::-1]
    scan, other = _opened(), _opened("other.nii", np.asarray(flipped.dataobj), flipped.affine)
    with pytest.raises(ValueError, match="resample_like"):
        scan - other
    assert not (scan - vc.resample_like(other, scan)).compute().any()


def test_a_slope_gives_physical_values():
    (image := nibabel.Nifti1Image(VOXELS / 7, AFFINE)).set_data_dtype(np.int16)
    nibabel.save(image, "scaled.nii")
    scan = vc.open("scaled.nii", mask_and_scale=True)
    np.testing.assert_allclose(scan.compute().T, nibabel.load("scaled.nii").get_fdata(), atol=1e-4)


def test_a_stack_from_elsewhere_gets_its_voxel_size():
    vc.label(vc.lazy(VOXELS > 900, axes="zyx", spacing=(2, 0.5, 0.5), units="um")).save("a.nii")
    header = nibabel.load("a.nii").header
    assert (header.get_zooms(), header.get_xyzt_units()[0]) == ((0.5, 0.5, 2), "micron")
    assert header.get_intent()[0] == "label"


@pytest.mark.parametrize("name", ["scan.nii", "scan.nii.gz"])
def test_a_cut_file_is_an_error(name):
    _opened(name)
    Path(name).write_bytes(Path(name).read_bytes()[:-40])
    with pytest.raises(ValueError, match=f"{name} cannot be read as NIfTI"):
        vc.open(name).compute()
