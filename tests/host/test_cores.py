"""Counting cores."""

import os

import pytest

from workbench.host import cores


@pytest.mark.parametrize(("text", "quota", "usable"), [("150000 100000\n", 2, 2), ("max 100000\n", 0, 8)])
def test_a_containers_quota_is_read(text, quota, usable, monkeypatch, tmp_path):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(8), raising=False)
    monkeypatch.setattr(cores, "CONTAINER_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(cores, "_container_cores", cores._container_cores.__wrapped__)
    cores.CONTAINER_QUOTA.write_text(text)
    assert (cores._container_cores(), cores.usable_cores()) == (quota, usable)
