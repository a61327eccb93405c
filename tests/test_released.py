"""What was written for a release still runs, with the same results."""

from pathlib import Path

from harness import python

_PROGRAM = Path(__file__).parent / "support" / "released_program.py"


def test_a_program_for_the_release(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = python(_PROGRAM.read_text(encoding="utf-8"), VICINAL_DEVICE="cpu")
    assert printed.splitlines() == _PROGRAM.with_suffix(".txt").read_text().splitlines()
