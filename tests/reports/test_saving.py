import errno
import os

import pytest

from workbench.reports.saving import check_destination

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")


@pytest.mark.parametrize(
    ("name", "error", "words"),
    [
        ("out.pdf", ValueError, r"supported suffix \(\.html, \.json"),
        ("out", ValueError, r"supported suffix \(\.html, \.json"),
        ("missing/out.html", FileNotFoundError, "missing does not exist"),
        ("folder", IsADirectoryError, "it is a folder"),
        ("folder/folder.html", IsADirectoryError, "it is a folder"),
        ("file/out.html", NotADirectoryError, "file is not a folder"),
    ],
)
def test_bad_destinations_are_refused_alike(report, tmp_path, name, error, words):
    (tmp_path / "folder/folder.html").mkdir(parents=True)
    (tmp_path / "file").touch()
    before = set(tmp_path.rglob("*"))
    for attempt in (check_destination, report().save):
        with pytest.raises(error, match=words):
            attempt(tmp_path / name)
    assert set(tmp_path.rglob("*")) == before


def test_an_unwritable_folder_is_refused(tmp_path, monkeypatch):
    # Not by chmod, which does not bind root.
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(PermissionError, match="no permission"):
        check_destination(tmp_path / "out.html")


def test_checking_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert check_destination("OUT.HTML") == tmp_path.resolve() / "OUT.HTML"
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_old_report(report, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    target = tmp_path / "out.html"
    target.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"out\.html: No space left"):
        report().save(target)
    assert target.read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]


@posix
def test_permissions_follow_the_umask(report, tmp_path):
    previous = os.umask(0o027)
    try:
        report().save(tmp_path / "out.html")
    finally:
        os.umask(previous)
    assert (tmp_path / "out.html").stat().st_mode & 0o777 == 0o640


@posix
def test_a_link_is_written_through(report, tmp_path):
    real, link = tmp_path / "real.html", tmp_path / "link.html"
    real.write_text("old")
    link.symlink_to(real)
    report().save(str(link))
    assert link.is_symlink()
    assert real.read_text(encoding="utf-8").startswith("<!DOCTYPE html>")
