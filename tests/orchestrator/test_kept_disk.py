"""The disk that a kept sandbox uses: how it is added up, held to its limit and given back."""

import asyncio
import os
from types import SimpleNamespace

import pytest

import fishbowl
from fishbowl_orchestrator.errors import UsageError
from fishbowl_orchestrator.sandbox.kept import disk_watch
from fishbowl_orchestrator.sandbox.kept.disk_watch import DiskWatch
from fishbowl_orchestrator.sandbox.kept.lock import keep
from fishbowl_orchestrator.sandbox.kept.record import kept_root
from fishbowl_orchestrator.sandbox.kept.usage import LEAST_FILE_BYTES, measure

MIB = 2**20


class Disk:
    """Stands for a disk that others write to as well. As on a roomy ext4, it would run out of files before blocks."""

    size, free = 250 * 2**30, 100 * 2**30
    files, free_files = 2**24, 2**24 - 1000

    def statvfs(self, _):
        blocks = {"f_blocks": self.size, "f_bfree": self.free, "f_bavail": self.free, "f_frsize": 1}
        return SimpleNamespace(**blocks, f_files=self.files, f_ffree=self.free_files, f_favail=self.free_files)

    def write(self, path, size):
        path.write_bytes(os.urandom(size))
        self.free -= size


@pytest.fixture
def disk(monkeypatch):
    disk = Disk()
    monkeypatch.setattr(os, "statvfs", disk.statvfs)
    monkeypatch.setattr(disk_watch, "SECONDS_BETWEEN_SUMS", 3600)
    monkeypatch.setattr(disk_watch, "POLL_SECONDS", 0.001)
    return disk


def verdict(watch, patience=0.2):
    """Why the watch stops the sandbox, if it does."""
    try:
        asyncio.run(asyncio.wait_for(watch.run(), patience))
    except UsageError as stop:
        return str(stop)
    except TimeoutError:
        return None


def test_links_count_once_and_empty_files_count_too(tmp_path):
    (tmp_path / "top").mkdir()
    (tmp_path / "outside").write_bytes(os.urandom(MIB))
    (tmp_path / "top/file").write_bytes(os.urandom(MIB))
    (tmp_path / "top/again").hardlink_to(tmp_path / "top/file")
    (tmp_path / "top/link").symlink_to(tmp_path)
    (tmp_path / "top/empty").touch()
    assert measure(tmp_path / "top").bytes == MIB + 2 * LEAST_FILE_BYTES


def test_a_sandbox_is_stopped_for_its_own_files_and_not_for_anothers(tmp_path, disk):
    watch = DiskWatch(tmp_path, 2 * MIB)
    disk.free -= 10 * 2**30
    disk.write(tmp_path / "one", MIB)
    assert verdict(watch) is None
    disk.write(tmp_path / "two", 2 * MIB)
    assert "it holds 3.0 MiB, and its limit is 2.0 MiB" in verdict(watch, 60)


def test_empty_files_are_noticed_though_they_take_no_blocks(tmp_path, disk):
    watch = DiskWatch(tmp_path, MIB)
    for number in range(300):
        (tmp_path / str(number)).touch()
    disk.free_files -= 300
    assert "its limit is 1.0 MiB" in verdict(watch, 60)


def test_a_deletion_elsewhere_hides_growth_only_until_the_next_sum(tmp_path, disk, monkeypatch):
    monkeypatch.setattr(disk_watch, "SECONDS_BETWEEN_SUMS", 0)
    watch = DiskWatch(tmp_path, MIB)
    disk.write(tmp_path / "one", 2 * MIB)
    disk.free += 2**30
    assert "its limit is" in verdict(watch, 60)


def test_what_lies_in_a_folder_that_cannot_be_read_is_charged_too(tmp_path, disk):
    deep = tmp_path.joinpath(*"d" * 210)
    deep.mkdir(parents=True)
    watch = DiskWatch(tmp_path, 4 * MIB)
    disk.write(deep / "hidden", 5 * MIB)
    assert "cannot be read" in verdict(watch, 60)


@pytest.mark.parametrize(("scarce", "left"), [("free", 2**29), ("free_files", 1000)])
def test_a_disk_that_is_about_to_fill_stops_it_whoever_writes(tmp_path, disk, scarce, left):
    watch = DiskWatch(tmp_path, MIB)
    setattr(disk, scarce, left)
    assert "has under 1.0 GiB free" in verdict(watch, 60)


def test_one_that_starts_over_its_limit_may_be_tidied_but_not_grow(tmp_path, disk, monkeypatch):
    monkeypatch.setattr(disk_watch, "ROOM_TO_TIDY", MIB)
    disk.write(tmp_path / "old", 3 * MIB)
    watch = DiskWatch(tmp_path, MIB)
    disk.write(tmp_path / "history", 100)
    assert verdict(watch) is None
    disk.write(tmp_path / "new", MIB)
    assert "its limit is" in verdict(watch, 60)


def test_a_damaged_sandbox_is_discarded_only_when_that_is_confirmed(tmp_path):
    with keep("one", tmp_path) as kept:
        (kept.path / "record.json").write_text("{")
    (kept_root() / ".discarded-cut-short/home").mkdir(parents=True)
    assert fishbowl.discard("one", confirm=lambda _: False) is None
    assert kept.home.exists()
    assert fishbowl.discard("one").had_changes
    assert list(kept_root().iterdir()) == []


def test_one_with_no_changes_is_discarded_unasked(tmp_path):
    with keep("one", tmp_path):
        pass
    assert fishbowl.discard(folder=tmp_path, confirm=pytest.fail).name == "one"
    with pytest.raises(UsageError, match="No kept sandbox is named one"):
        fishbowl.discard("one")
