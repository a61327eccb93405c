"""A container's quota, from a made-up file system."""

import math

import pytest

from vicinal._devices import cgroups, host

_OLD = "cpu/docker/a/cpu.cfs_quota_us", "cpu/docker/a/cpu.cfs_period_us"


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/pod/a", {"pod/cpu.max": "250000 100000", "pod/a/cpu.max": "max 100000"}, 3),
        ("0::/hidden", {"cpu.max": "5000 100000"}, 1),
        ("4:memory:/b\n1:cpu,cpuacct:/docker/a", {_OLD[0]: "400000", _OLD[1]: "100000"}, 4),
        ("1:cpu:/docker/a", {_OLD[0]: "-1", _OLD[1]: "100000"}, math.inf),
    ],
)
def test_the_tightest_quota_counts(tmp_path, groups, files, cores):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cgroups.allowed_cores(tmp_path) == cores


def test_it_caps_the_threads(monkeypatch):
    monkeypatch.setattr(host, "allowed_cores", lambda: 1)
    assert host.thread_count.__wrapped__() == 1
