import asyncio
import random
import re
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest

from audit.store import sqlite_file
from audit.store.interface import FORMAT_VERSION, Key, StoreDamaged, StoreTooNew, StoreUnavailable
from tests.support.stores import COUNTER, bytes_in, increment, put


@pytest.fixture
def settings(tmp_path):
    return {"data_dir": str(tmp_path / "da?ta #1")}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "da?ta #1" / "store.sqlite"


def execute(path, statement):
    with closing(sqlite3.connect(path)) as db:
        db.execute(statement)


async def test_nothing_is_made_before_first_use_and_then_only_the_owner_can_read(store, path):
    assert not path.parent.exists()
    await put(store, {COUNTER: b"1"})
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()}
    assert modes == {f"store.sqlite{suffix}": 0o600 for suffix in ("", "-wal", "-shm")}
    assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700


def test_the_redis_client_is_not_imported():
    code = "import sys, tests.support.stores as s; s.store_from({}); sys.exit('redis' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


async def test_no_trace_of_deleted_data_stays_in_the_files(store, path):
    """Rows of many sizes come and go in any order, so that pages split and merge around them."""
    chance, alive = random.Random(1), set()
    for start in range(0, 3000, 100):
        texts = {n: b"<%d>" % n * chance.choice([3, 10, 40, 100, 900]) for n in range(start, start + 100)}
        await store.push([text for n, text in texts.items() if n % 2], 10_000, 60)
        await put(store, {Key("t", str(n)): text for n, text in texts.items() if not n % 2})
        alive |= set(texts)
        gone = set(chance.sample(sorted(alive), 80))
        await store.discard(lambda text, gone=gone: int(text[1 : text.index(b">")]) in gone)
        await put(store, {Key("t", str(n)): None for n in gone})
        alive -= gone
    await store.sweep()
    assert {int(n) for n in re.findall(rb"<(\d+)>", bytes_in(path.parent))} == alive


async def test_a_newer_store_is_refused_untouched(store, connect, settings, path):
    await put(store, {COUNTER: b"1"})
    execute(path, f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with pytest.raises(StoreTooNew):
        await store.push([b"x"], 10, 60)
    await store.close()
    before = bytes_in(path.parent)
    again = connect(settings)
    for call in (again.sweep, again.queue_length, lambda: again.transact([COUNTER], increment)):
        with pytest.raises(StoreTooNew, match="upgrade spreadgate"):
            await call()
    assert bytes_in(path.parent) == before


@pytest.mark.parametrize("start", [0, sqlite_file.PAGE_BYTES * 2])
async def test_a_damaged_store_is_kept_until_it_is_moved_away(store, path, start):
    await put(store, {COUNTER: b"1"})
    await store.close()
    damaged = path.read_bytes()[:start].ljust(path.stat().st_size, b"\xff")
    path.write_bytes(damaged)
    with pytest.raises(StoreDamaged, match="It was kept"):
        await store.transact([COUNTER], increment)
    assert path.read_bytes() == damaged
    path.parent.rename(path.parent.with_name("damaged"))
    assert await store.transact([COUNTER], increment) == 1


async def test_another_programs_database_is_left_alone(store, path):
    path.parent.mkdir()
    execute(path, "CREATE TABLE theirs (x)")
    before = path.read_bytes()
    with pytest.raises(StoreDamaged, match="another program"):
        await store.sweep()
    assert path.read_bytes() == before


async def test_a_folder_that_cannot_be_made_is_reported(store, path):
    path.parent.touch()
    with pytest.raises(StoreUnavailable, match="cannot be used"):
        await store.queue_length()


async def test_a_stuck_writer_fails_other_writes_but_no_read(store, path, monkeypatch):
    await put(store, {COUNTER: b"1"})
    await store.close()
    monkeypatch.setattr(sqlite_file, "BUSY_SECONDS", 0.2)
    with closing(sqlite3.connect(path)) as stuck:
        stuck.execute("BEGIN IMMEDIATE")
        writes = [store.transact([COUNTER], increment) for _ in range(200)]
        assert {type(error) for error in await asyncio.gather(*writes, return_exceptions=True)} == {
            StoreUnavailable
        }
        assert await store.read([COUNTER]) == {COUNTER: b"1"}
    assert await store.transact([COUNTER], increment) == 2
