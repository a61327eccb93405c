"""The manual's code, where pytest does not run it as a doctest."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from checks import assert_same_bits
from harness import library

import vicinal as vc
from vicinal._api.catalogue import shared_keywords
from vicinal._cli import main


@pytest.mark.parametrize("name", [n for n in vc.__all__ if inspect.isfunction(getattr(vc, n))])
def test_every_function_has_its_parameters_its_result_and_an_example(name):
    text, own = (
        inspect.getdoc(function := getattr(vc, name)),
        inspect.signature(function).parameters,
    )
    listed = text.partition("Parameters\n")[2].partition("Returns\n")[0].partition("Examples\n")[0]
    named = ", ".join(re.findall(r"^[*\w].*", listed, re.MULTILINE)).replace("*", "")
    assert {*named.split(", ")} - {""} == {*own} - {"keywords"}
    assert "Returns\n-------\n" in text or name == "save"
    assert "Examples\n--------\n>>> " in text
    assert all(f"\n:{keyword}: " in vc.__doc__ for keyword in shared_keywords(function))


def test_the_reference_lists_every_name():
    page = Path(__file__).parents[1].joinpath("docs", "reference.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"^   (\w+)$", page, re.MULTILINE)) == sorted(vc.__all__)


def test_the_filter_that_the_manual_adds(device, rng):
    page = Path(__file__).parents[1].joinpath("docs", "extending.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    image = rng.normal(size=(20, 30)).astype(np.float32) + np.repeat(np.float32([0, 100]), 15)
    result = names["denoise"](vc.to_device(image, device), 5.0)
    assert_same_bits(result, names["denoise"](vc.lazy(image), 5.0).compute("cpu"))
    assert np.asarray(result)[:, :10].std() < 0.4
    assert np.diff(np.asarray(result))[:, 14].min() > 95


@pytest.fixture
def readme(tmp_path, monkeypatch):
    """The README's blocks of code in one language, in a folder that has the files they name."""
    monkeypatch.chdir(tmp_path)
    y, x = np.ogrid[:60, :90]
    cells = np.where(np.hypot(y - 30, abs(x - 44.5) - 10) < 12, 3000, 200).astype(np.uint16)
    for name in "slide.tif", "scan.tif", "nuclei.ome.zarr":
        vc.lazy(cells).save(name)
    vc.lazy((9000 - 3 * x + 0 * y).astype(np.uint16)).save("heights.tif")
    text = Path(__file__).parents[1].joinpath("README.md").read_text(encoding="utf-8")
    return lambda language: re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_readmes_python_is_right_on_uint16(readme, opencl):
    frame = np.asarray(vc.open("scan.tif"))
    names = {"photo": np.dstack([frame] * 3), "frame": frame, "frames": [frame]}
    names |= {"heights": frame.astype(np.int16), "tensor": frame[None]}
    for block in readme("python"):
        if ".backward()" not in block:
            exec(block, names)
    blurs = (vc.gaussian(frame, sigma).astype(int) for sigma in (1, 4))
    assert_same_bits(names["spots"][0], np.subtract(*blurs) > 20)
    assert names["table"]["label"].tolist() == [1, 2]
    np.testing.assert_allclose(vc.open("slope.tif")[:, 1:-1], 5.7106, atol=1e-3)


def test_the_readmes_loss_trains_in_torch(readme):
    torch, (block,) = library("torch"), [b for b in readme("python") if ".backward()" in b]
    sigmas = torch.ones(2, 1, 1, 1, requires_grad=True)
    exec(block, {"vc": vc, "batch": torch.rand(2, 1, 20, 20), "sigmas": sigmas})
    assert sigmas.grad.all()


def test_the_readmes_commands(readme):
    lines = [line.split() for line in "".join(readme("sh")).splitlines()]
    assert [main(words) for name, *words in lines if name == "vicinal"] == [0, 0]
    assert len(Path("cells.csv").read_text().splitlines()) == 1 + 2
