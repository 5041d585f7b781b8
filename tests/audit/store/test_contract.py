"""What both stores promise."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

from audit.store.interface import Key, Record
from tests.support.stores import COUNTER, increment, put

HOUR = 3600
A, B = Key("table", "a"), Key("table", "b")


def payloads(jobs):
    return [job.payload for job in jobs]


async def test_an_empty_store_answers_every_call(store):
    assert await store.claim("w", 5, HOUR) == []
    assert await store.read([A]) == await store.read([]) == await store.scan("table") == {}
    await store.renew("w", [])
    await store.finish([])
    assert await store.queue_length() == await store.sweep() == await store.discard(bool) == 0


async def test_jobs_come_in_order_and_go_to_one_consumer(store):
    assert await store.push([b"1", b"\x00\xff", b""], 10, HOUR) == 3
    assert await store.claim("one", 0, HOUR) == []
    first = await store.claim("one", 2, HOUR)
    assert [(job.payload, job.deliveries) for job in first] == [(b"1", 1), (b"\x00\xff", 1)]
    assert payloads(await store.claim("two", 5, HOUR)) == [b""]
    assert await store.claim("two", 5, HOUR) == []
    assert await store.queue_length() == 3
    await store.finish([job.id for job in first])
    assert await store.queue_length() == 1


async def test_the_queue_takes_only_what_fits(store):
    assert await store.push([b"1", b"2", b"3"], 2, HOUR) == 2
    assert await store.push([b"4"], 2, HOUR) == await store.push([b"4"], 1, HOUR) == 0
    assert payloads(await store.claim("w", 9, HOUR)) == [b"1", b"2"]


async def test_a_silent_holders_jobs_are_taken_before_new_ones(store):
    await store.push([b"old", b"new"], 10, HOUR)
    (held,) = await store.claim("dead", 1, HOUR)
    await asyncio.sleep(0.03)
    jobs = await store.claim("alive", 2, 0.01)
    assert [(job.payload, job.deliveries) for job in jobs] == [(b"old", 2), (b"new", 1)]
    assert jobs[0].id == held.id


async def test_only_the_holder_can_renew(store):
    await store.push([b"mine", b"theirs"], 10, HOUR)
    jobs = await store.claim("me", 1, HOUR) + await store.claim("them", 1, HOUR)
    await asyncio.sleep(1.6)
    await store.renew("me", [job.id for job in jobs])
    assert payloads(await store.claim("third", 2, 1.5)) == [b"theirs"]
    assert [job.deliveries for job in await store.claim("third", 2, 0)] == [2, 3]


async def test_released_jobs_go_out_again_at_once_as_never_delivered(store):
    await store.release("me")
    await store.push([b"mine", b"theirs"], 10, HOUR)
    await store.claim("me", 1, HOUR)
    await store.claim("them", 1, HOUR)
    await store.release("me")
    await store.release("a stranger")
    assert [(job.payload, job.deliveries) for job in await store.claim("third", 2, HOUR)] == [(b"mine", 1)]


async def test_a_large_table_is_read_whole(store):
    records = {str(number): b"%d" % number for number in range(1500)}
    await put(store, {Key("table", name): value for name, value in records.items()})
    assert await store.scan("table") == records


async def test_finishing_twice_harms_no_later_job(store):
    await store.push([b"first"], 10, HOUR)
    (job,) = await store.claim("w", 1, HOUR)
    await store.finish([job.id])
    await store.push([b"second"], 10, HOUR)
    await store.finish([job.id])
    assert payloads(await store.claim("w", 5, 0)) == [b"second"]


async def test_expired_jobs_are_never_delivered_and_are_counted_once(store):
    await store.push([b"stale"] * 3, 10, 0.01)
    await store.push([b"fresh"], 10, HOUR)
    await store.push([b"stale"], 10, 0.01)
    await asyncio.sleep(0.05)
    assert payloads(await store.claim("w", 1, HOUR)) == [b"fresh"]
    assert [await store.sweep(), await store.sweep(), await store.queue_length()] == [4, 0, 1]


async def test_discard_reaches_waiting_and_held_jobs(store):
    await store.push([b"%d" % number for number in range(100)], 1000, HOUR)
    await store.claim("w", 10, HOUR)
    assert await store.discard(lambda payload: int(payload) % 2 == 1) == 50
    assert payloads(await store.claim("w", 100, 0)) == [b"%d" % number for number in range(0, 100, 2)]


async def test_records_are_written_read_and_deleted(store):
    await put(store, {A: b"\x00\xff", B: b"", Key("other", "a"): b"x"})
    assert await store.read([A, B, Key("table", "none")]) == {A: b"\x00\xff", B: b""}
    await put(store, {A: None})
    assert await store.scan("table") == {"b": b""}


async def test_odd_names_stay_apart(store):
    names = [("a", "b:c"), ("a:b", "c"), ("a", ""), ("a", "'\"*%\n"), ("a", "표\x00x"), ("a", "표\x00y")]
    records = {Key(*name): repr(name).encode() for name in names}
    await put(store, records)
    assert await store.read(list(records)) == records
    assert set(await store.scan("a")) == {name for table, name in names if table == "a"}


async def test_many_keys_and_large_values_fit_one_transaction(store):
    records = {Key("table", str(number)): b"x" for number in range(9000)} | {A: bytes(5_000_000)}
    await put(store, records)
    assert await store.transact(list(records), lambda values: ({B: None}, dict(values))) == records


async def test_a_record_lives_as_long_as_its_last_write_says(store):
    await put(store, {A: b"1", B: b"1"}, ttl=0.05)
    await put(store, {B: b"2"})
    await put(store, {COUNTER: b"1"}, ttl=0)
    await asyncio.sleep(0.1)
    assert await store.read([A, B, COUNTER]) == {B: b"2"}
    await store.sweep()
    assert await store.scan("table") == {"b": b"2"}


async def test_a_change_sees_only_the_keys_it_asked_for(store):
    await put(store, {A: b"1", B: b"2"})
    seen = await asyncio.gather(*(store.transact([key], lambda values: ({}, dict(values))) for key in (A, B)))
    assert seen == [{A: b"1"}, {B: b"2"}]


async def test_a_failing_or_cancelled_change_spares_its_neighbours(store):
    changes = [increment, lambda _: ({A: Record(b"x")}, 1 / 0), increment, increment]
    tasks = [asyncio.create_task(store.transact([COUNTER], change)) for change in changes]
    await asyncio.sleep(0)
    tasks[2].cancel()
    assert [await tasks[0], await tasks[3]] == [1, 2]
    with pytest.raises(ZeroDivisionError):
        await tasks[1]
    assert await store.read([A]) == {}


async def test_everything_survives_reopening(connect, settings, store):
    await put(store, {A: b"kept"})
    await store.push([b"job"], 10, HOUR)
    await store.close()
    again = connect(settings)
    assert await again.read([A]) == {A: b"kept"}
    assert payloads(await again.claim("w", 1, HOUR)) == [b"job"]


async def test_many_tasks_lose_no_update(store):
    counts = await asyncio.gather(*(store.transact([COUNTER], increment) for _ in range(500)))
    assert counts == list(range(1, 501))


def test_eight_processes_that_start_together_lose_no_update(settings):
    command = [sys.executable, "-m", "tests.support.stores", json.dumps([settings, 5, 40])]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    racers = [subprocess.Popen(command, cwd=Path(__file__).parents[3], **pipes) for _ in range(8)]
    assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 8
    for racer in racers:
        print(file=racer.stdin, flush=True)
    counts = [count for racer in racers for count in json.loads(racer.communicate()[0])]
    assert sorted(counts) == list(range(1, 8 * 5 * 40 + 1))
