import errno
import os
import signal
import subprocess
import sys
import threading
import time
import warnings

import pytest
from checks import counted
from fuse_backends.common import cache


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    path = tmp_path / "not yet made" / "caché"
    monkeypatch.setenv("FUSE_CACHE_DIR", str(path))
    return path


def fetch(key="key", contents=b"contents"):
    """Whether the entry had to be built."""
    with counted() as moved:
        assert cache.cached([key], lambda: contents) == contents
    assert moved.compiles + moved.disk_hits == 1
    return bool(moved.compiles)


def assert_works_with_one_warning():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert fetch() and fetch() and fetch("other")
    assert len(caught) == 1
    assert "FUSE_CACHE_DIR" in str(caught[0].message)


def test_an_entry_is_built_once_in_a_private_folder(folder):
    assert [fetch(), fetch(), fetch("other", b"more")] == [True, False, True]
    assert cache.cache_info() == (2, 32 + 8 + 32 + 4)
    assert not any(path.stat().st_mode & 0o077 for path in [folder, *folder.iterdir()])


def test_the_key_covers_part_boundaries_and_the_prelude(monkeypatch):
    assert cache.cached(["a", "bc"], lambda: b"1") == b"1"
    assert cache.cached(["ab", "c"], lambda: b"2") == b"2"
    monkeypatch.setattr(cache, "prelude_hash", lambda: "edited")
    assert cache.cached(["a", "bc"], lambda: b"3") == b"3"


def test_uncounted_entries():
    with counted() as moved:
        assert [cache.cached(["a"], lambda: b"1", count=False) for _ in range(2)] == [b"1"] * 2
    assert (moved.compiles, moved.disk_hits) == (0, 0)


def test_the_default_folder(monkeypatch, tmp_path):
    monkeypatch.delenv("FUSE_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache.cache_dir() == tmp_path / "fuse"


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"]
)
def test_a_damaged_entry_is_a_miss_and_is_replaced(folder, damage):
    fetch()
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [fetch(), fetch()] == [True, False]


def test_an_entry_under_another_name_is_a_miss(folder):
    fetch("a", b"for a")
    (first,) = folder.iterdir()
    fetch("b", b"for b")
    (second,) = set(folder.iterdir()) - {first}
    first.replace(second)
    assert fetch("b", b"for b")


def test_an_entry_that_others_can_write_to_is_a_miss(folder):
    fetch()
    next(folder.iterdir()).chmod(0o666)
    assert [fetch(), fetch()] == [True, False]


@pytest.mark.parametrize("mode", [0o770, 0o707, 0o1777])
def test_a_folder_that_others_can_write_to_is_not_used(folder, mode):
    fetch()
    folder.chmod(mode)
    assert_works_with_one_warning()
    assert len(list(folder.iterdir())) == 1


def test_another_users_folder_is_not_used(folder, monkeypatch):
    fetch()
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert_works_with_one_warning()


def test_a_folder_that_cannot_be_made(folder):
    folder.parent.write_text("a file")
    assert_works_with_one_warning()


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_folder_still_serves_what_it_has(folder, monkeypatch, code):
    def fail(*args, **kwargs):
        raise OSError(code, os.strerror(code))

    fetch("old")
    monkeypatch.setattr(os, "replace", fail)
    monkeypatch.setattr(os, "utime", fail)
    assert_works_with_one_warning()
    assert not fetch("old")
    assert len(list(folder.iterdir())) == 1


def test_a_process_killed_while_writing_an_entry(folder):
    code = """if True:
        import resource, signal
        from fuse_backends.common import cache
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (36, 36))
        cache.cached(["key"], lambda: b"contents")
    """
    assert subprocess.run([sys.executable, "-B", "-c", code]).returncode == -signal.SIGXFSZ
    assert [path.stat().st_size for path in folder.iterdir()] == [36]
    assert [fetch(), fetch()] == [True, False]
    cache.clear_cache()
    assert not list(folder.iterdir())


def test_a_failed_build_leaves_nothing():
    with pytest.raises(ZeroDivisionError):
        cache.cached(["key"], lambda: 1 / 0)
    assert cache.cache_info() == (0, 0)
    assert fetch()


@pytest.mark.parametrize(("limit", "value"), [("MAX_ENTRIES", 3), ("MAX_BYTES", 3 * 40)])
def test_the_least_recently_used_entries_go(folder, monkeypatch, limit, value):
    monkeypatch.setattr(cache, limit, value)
    monkeypatch.setattr(cache, "WRITES_PER_TRIM", 1)
    for key in "abcad":
        fetch(key)
        for path in folder.iterdir():
            os.utime(path, (0, path.stat().st_mtime - 10))
    assert [fetch(key) for key in "acdb"] == [False, False, False, True]


def test_clearing_leaves_other_files(folder):
    cache.clear_cache()
    fetch()
    (folder / "notes.txt").write_text("mine")
    cache.clear_cache()
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


def test_threads_build_an_entry_once():
    builds = []

    def build():
        builds.append(1)
        time.sleep(0.05)
        return b"built"

    threads = [threading.Thread(target=cache.cached, args=(["key"], build)) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert builds == [1]
