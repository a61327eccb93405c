"""What was written for a release still runs, with the same results."""

from pathlib import Path

from harness import python

_PROGRAM = Path(__file__).parent / "support" / "released_program.py"
_IN_THE_CHANGELOG = {"gaussian", "gaussian:1x2,order=1,truncate=3"}  # the taps of derivatives


def test_a_program_for_the_release(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = python(_PROGRAM.read_text(encoding="utf-8"), VICINAL_DEVICE="cpu")
    pairs = zip(
        printed.splitlines(), _PROGRAM.with_suffix(".txt").read_text().splitlines(), strict=True
    )
    assert {now.split()[0] for now, before in pairs if now != before} == _IN_THE_CHANGELOG
