"""What each release wrote opens whole: with all that the release itself read from it."""

import json
import shutil
from pathlib import Path

import pytest
from released_files import described

# The first release knew no unit of a GeoTIFF, and had two names for an inch.
_LEARNT = ([None] * 2, ["m"] * 2), (["in"] * 2, ["inch"] * 2)


@pytest.mark.parametrize("release", ["a5c724e", "840a2a1"])
def test_its_files_open_whole(release, tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "released" / f"{release}.zip", tmp_path)
    seen = json.loads((tmp_path / "seen.json").read_text(encoding="utf-8"))
    assert len(seen) > 20
    now = {name: described(tmp_path / name) for name in seen}
    changed = [
        (name, fact, before, now[name][fact])
        for name, facts in seen.items()
        for fact, before in facts.items()
        if json.dumps(before) != json.dumps(now[name][fact])
        and (before, now[name][fact]) not in _LEARNT
    ]
    assert not changed
