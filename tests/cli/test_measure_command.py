"""`vicinal measure`, from files to a table."""

import csv
import json
import os
from contextlib import nullcontext
from pathlib import Path

import nuclei
import numpy as np
import pytest
from checks import assert_same_bits

import vicinal as vc
from vicinal._cli import main, measure
from vicinal._runtime.progress import Progress

SCAN = nuclei.load()
STEPS = ["gaussian:2", "threshold:otsu", "fill_holes", "remove_small_objects:50", "split:h=2"]
SPOTS = np.uint8([[9, 9, 0, 0], [0, 0, 0, 5]])


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    np.save("spots.npy", SPOTS)


def _rows(name="table.csv"):
    with open(name, encoding="utf-8", newline="") as file:
        return [*csv.DictReader(file)]


@pytest.mark.parametrize("memory", ["512MB", "1500kB"])
def test_the_table_is_in_the_files_units(memory):
    vc.lazy(SCAN, axes="yx", spacing=0.5, units="um").save("scan.ome.tif")
    options = "--labels", "cells.ome.zarr", "--memory", memory
    assert main(["measure", "scan.ome.tif", "table.csv", *STEPS, *options]) == 0
    cells = nuclei.find_cells(SCAN)[1]
    assert_same_bits(vc.open("cells.ome.zarr"), cells)
    rows = _rows()
    assert [float(row["area"]) for row in rows] == [*np.bincount(cells.ravel())[1:] / 4]
    assert {row.pop("unit") for row in rows} == {vc.open("scan.ome.tif").units[0]}
    for name, column in vc.measure(cells, SCAN, spacing=0.5).items():
        assert [float(row[name]) for row in rows] == column.tolist()


def test_an_image_without_objects_gives_a_header():
    arguments = "spots.npy table.csv threshold:99 label --properties label,area"
    assert main(["measure", *arguments.split()]) == 0
    assert Path("table.csv").read_text() == "label,area\n"


def test_a_folder_goes_on_past_a_bad_file(capsys):
    vc.lazy(SPOTS).save("in/a.png")
    vc.lazy(np.stack([SPOTS, SPOTS[::-1]]), axes="tyx").save("in/c.ome.tif")
    Path("in/b.tif").write_text("no image")
    assert main(["measure", "in", "table.csv", "threshold:0", "label", "--labels", "out"]) == 1
    bad, count = capsys.readouterr().err.splitlines()
    assert ("b.tif" in bad, "1 of 3" in count) == (True, True)
    assert [(row["file"], row["t"], float(row["intensity_sum"])) for row in _rows()] == [
        ("a.png", "", 18),
        ("a.png", "", 5),
        ("c.ome.tif", "0", 18),
        ("c.ome.tif", "0", 5),
        ("c.ome.tif", "1", 5),
        ("c.ome.tif", "1", 18),
    ]
    assert sorted(os.listdir("out")) == ["a.tif", "c.ome.tif"]


def test_a_files_name_stays_text_in_a_spreadsheet():
    cells = {
        "=1+1.npy": "'=1+1.npy",
        " -2.npy": "' -2.npy",
        "@a.npy": "'@a.npy",
        "a;=b.npy": "a;'=b.npy",
        "é, x.npy": "é, x.npy",
    }
    for name in cells:
        np.save(Path("in", name), SPOTS)
    assert main(["measure", "in", "table.csv", "threshold:6", "label"]) == 0
    assert [row["file"] for row in _rows()] == [cells[name] for name in sorted(cells)]


def test_the_bar_covers_all_passes(monkeypatch):
    class Record(Progress):
        total, done = 0, 0

        def expect(self, passes):
            self.total += passes

        def advance(self, passes):
            self.done += passes
            shares.append(self.done / self.total)

    def bar(title, passes):
        record.expect(passes)
        return nullcontext(record)

    record, shares = Record(), []
    monkeypatch.setattr(measure, "progress_bar", bar)
    np.save("scan.npy", np.tile(SCAN, (2, 2)))
    assert main(["measure", "scan.npy", "table.csv", *STEPS, "--memory", "1500kB"]) == 0
    assert record.total > 10
    assert max(shares) == pytest.approx(shares[-1]) == 1
    assert np.diff([0, *shares]).max() < 0.1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("spots.npy table.xlsx label", "must end in .csv"),
        ("spots.npy old.csv label", "--overwrite"),
        ("spots.npy no/table.csv label", "does not exist"),
        ("spots.npy table.csv threshold:3", "end them with label or split"),
        ("spots.npy table.csv label --properties girth", "'girth', which is none of"),
        ("spots.npy table.csv label --labels spots.npy --overwrite", "would replace the input"),
        ("spots.npy table.csv label --labels a.jpg", "JPEG would change"),
        ("spots.npy table.csv label --temp-dir nowhere", "folder that exists"),
        ("in table.csv label", "holds no"),
    ],
)
def test_a_refusal_is_one_line_and_changes_nothing(arguments, cause, capsys):
    Path("old.csv").write_text("kept")
    assert main(["measure", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert sorted(os.listdir()) == ["in", "old.csv", "spots.npy"]
    assert Path("old.csv").read_text() == "kept"
    assert_same_bits(np.load("spots.npy"), SPOTS)


def test_one_channel_is_segmented_and_all_are_measured():
    xarray = pytest.importorskip("xarray")
    planes = xarray.DataArray([SPOTS * 0 + 3, SPOTS], {"c": ["GFP", "DAPI"]}, ("c", "y", "x"))
    vc.lazy(planes).save("scan.ome.tif")
    options = "--channel", "DAPI", "--labels", "cells.tif", "--outlines", "cells.geojson"
    assert main(["measure", "scan.ome.tif", "table.csv", "threshold:0", "label", *options]) == 0
    found = [(row["intensity_max-GFP"], row["intensity_max-DAPI"]) for row in _rows()]
    assert found == [("3", "9"), ("3", "5")]
    assert len(json.loads(Path("cells.geojson").read_text())["features"]) == 2
    assert main(["measure", "scan.ome.tif", "again.csv", "--from-labels", "cells.tif"]) == 0
    assert _rows("again.csv") == _rows()


def test_a_folder_of_labels_goes_by_the_files_names(capsys):
    Path("cells").mkdir()
    for name in "a", "b":
        np.save(f"in/{name}.npy", SPOTS)
    vc.lazy(SPOTS).save("cells/a.png")
    assert (
        main(["measure", "in", "table.csv", "--from-labels", "cells", "--outlines", "shapes"]) == 1
    )
    assert [row["label"] for row in _rows()] == ["5", "9"]
    assert "0 files that are named b" in capsys.readouterr().err
    assert os.listdir("shapes") == ["a.geojson"]
