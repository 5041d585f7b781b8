"""How many samples the workers audit: one worker at full speed, a burst, and one worker against four.

    python -m benchmarks.workers [speed] [scaling] [chat]

Real gateway and worker processes audit a scripted model on loopback, on each store.
"""

import argparse
import asyncio
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import aiohttp
import psutil

from benchmarks.templates import phrase, sentence
from tests.support.fleet import STORES, Fleet
from tests.support.gateway import Gateway
from tests.support.upstream import Call, ScriptedUpstream
from tests.support.worlds import Model, audit_config, drain, ticket_prompt

BURST = 1000
BACKLOG = 350
WARM_UP = 40
SCALING_SECONDS = 8
# Enough to outlast the two minutes for which the store grows.
CHATS = 400_000
CHAT_BATCH = 2500


async def flood(
    gateway: Gateway,
    numbers: range,
    templates: int = 1,
    at_once: int = 16,
    prompt: Callable[[int], str] = ticket_prompt,
) -> None:
    async def one(number: int) -> None:
        body = {
            "model": f"m{number % templates}",
            "messages": [{"role": "user", "content": prompt(number)}],
        }
        async with session.post("/v1/chat/completions", json=body, raise_for_status=True) as reply:
            await reply.read()

    async with aiohttp.ClientSession(gateway.url, connector=aiohttp.TCPConnector(limit=at_once)) as session:
        await asyncio.gather(*map(one, numbers))


@contextmanager
def deployment(store: str, reasoning: bool) -> Iterator[tuple[Fleet, Gateway, ScriptedUpstream]]:
    with tempfile.TemporaryDirectory() as folder, Fleet(folder, store) as fleet:
        upstream = fleet.enter_context(ScriptedUpstream(Model()))
        fleet.configure(audit_config(upstream, reasoning=reasoning))
        try:
            yield fleet, fleet.gateway("--no-worker", "--log-level", "warning"), upstream
        except AssertionError:
            print(fleet.logs())
            raise


def cpu_seconds(pid: int) -> float:
    return sum(psutil.Process(pid).cpu_times()[:2])


def speed(store: str, reasoning: bool) -> str:
    with deployment(store, reasoning) as (fleet, gateway, upstream):
        (worker,) = fleet.workers()
        asyncio.run(flood(gateway, range(WARM_UP)))
        observed = drain(gateway, WARM_UP, seconds=20).total("spreadgate_audit_observations", audit="format")
        pids = [worker.pid, *([fleet.redis.process.pid] if fleet.redis else [])]
        started, cpu, calls = time.monotonic(), list(map(cpu_seconds, pids)), len(upstream.shadows())
        asyncio.run(flood(gateway, range(WARM_UP, WARM_UP + BURST), at_once=BURST))
        while gateway.metrics().value("spreadgate_audit_queue_length"):
            time.sleep(0.25)
        metrics = drain(gateway, WARM_UP + BURST)
        seconds = time.monotonic() - started
        each = [
            f"{(cpu_seconds(pid) - start) / BURST * 1000:.2f}" for pid, start in zip(pids, cpu, strict=True)
        ]
        audited = metrics.total("spreadgate_audit_observations", audit="format") - observed
        dropped = metrics.total("spreadgate_samples_dropped_total")
        return (
            f"{store}, {'both audits' if reasoning else 'format audit'}: {audited / seconds:.0f} samples/s, "
            f"{audited:.0f} of {BURST} audited, {dropped:.0f} dropped, "
            f"{(len(upstream.shadows()) - calls) / BURST:.1f} calls a sample, "
            f"CPU ms a sample (worker, Redis): {', '.join(each)}, "
            f"worker memory {psutil.Process(worker.pid).memory_info().rss / 1e6:.0f} MB"
        )


def scaling(store: str, templates: int) -> str:
    model, finished = Model(), []

    async def slow(call: Call) -> str:
        await asyncio.sleep(1 if call.shadow else 0)
        if call.shadow == "control":
            finished.append(time.monotonic())
        return model(call)

    def rate() -> float:
        """Samples end in waves, so a fitted slope is steadier than a count between two moments."""
        time.sleep(1.5)
        finished.clear()
        time.sleep(SCALING_SECONDS)
        times = list(finished)
        assert gateway.metrics().value("spreadgate_audit_queue_length") > 200, "the queue ran dry"
        return statistics.linear_regression(times, range(len(times))).slope

    with deployment(store, reasoning=False) as (fleet, gateway, upstream):
        fleet.workers()
        warm_up = WARM_UP * templates
        asyncio.run(flood(gateway, range(warm_up), templates))
        drain(gateway, warm_up, seconds=60)
        upstream.script = slow
        rates = []
        for more_workers in (0, 3):
            fleet.workers(more_workers)
            asyncio.run(flood(gateway, range(warm_up, warm_up + BACKLOG * templates), templates))
            rates.append(rate())
        one, four = rates
        return (
            f"{store}, {templates} template(s), 1 s a call: "
            f"one worker {one:.1f} samples/s, four {four:.1f}, {four / one:.2f} times"
        )


def unrelated_chat(number: int) -> str:
    rng = random.Random(number)
    return f"{sentence(rng)}\n{phrase(rng, 10, 40)}"


def chat(store: str) -> Iterator[str]:
    """Every request is sampled, and none fits a template."""
    with deployment(store, reasoning=False) as (fleet, gateway, upstream):
        (worker,) = fleet.workers()
        for sent in range(CHAT_BATCH, CHATS + 1, CHAT_BATCH):
            asyncio.run(flood(gateway, range(sent - CHAT_BATCH, sent), prompt=unrelated_chat))
            drain(gateway, sent)
            upstream.calls.clear()
            if sent % (CHATS // 4) == 0:
                if fleet.redis:
                    stored = fleet.redis.client().info("memory")["used_memory"]
                else:
                    stored = sum(path.stat().st_size for path in fleet.folder.rglob("store.sqlite*"))
                memory = psutil.Process(worker.pid).memory_info().rss
                yield f"{store}, {sent:,} chats: store {stored / 1e6:.0f} MB, worker {memory / 1e6:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["speed", "scaling"], help="of speed, scaling and chat")
    parser.add_argument("--store", choices=STORES, help="only this one")
    parser.add_argument("--templates", type=int, choices=range(1, 9), default=1, help="for scaling")
    arguments = parser.parse_args()
    parts = arguments.parts
    for store in [arguments.store] if arguments.store else STORES:
        if "speed" in parts:
            for reasoning in (False, True):
                print(speed(store, reasoning), flush=True)
        if "scaling" in parts:
            print(scaling(store, arguments.templates), flush=True)
        if "chat" in parts:
            for line in chat(store):
                print(line, flush=True)


if __name__ == "__main__":
    main()
