"""The local server under load: what batching gains, and what a full shadow queue costs a live request.

    python -m benchmarks.local_serving

Every prompt opens with a new number, so none is answered from the prefix cache.
"""

import argparse
import asyncio
import itertools
import statistics
import subprocess
import sys
import time
from contextlib import asynccontextmanager, suppress

import aiohttp
import psutil
from transformers import GenerationConfig

from gateway.local_server.app import SHADOW_HEADER
from gateway.local_server.runner import QUEUE_SEQUENCES
from tests.support.processes import free_port

CONCURRENT = 32
STORY = "Write a story about a lighthouse."
TICKET = "Ticket: I was charged twice this month.\nTeam:"


class Client:
    def __init__(self, session: aiohttp.ClientSession, model: str, process: psutil.Process) -> None:
        self.session, self.process = session, process
        # With its end token banned, every generation runs to its cap.
        ends = GenerationConfig.from_pretrained(model).eos_token_id
        self._bias = dict.fromkeys(ends if isinstance(ends, list) else [ends], -100)
        self._numbers = itertools.count(100)

    async def complete(self, prompt: str, tokens: int, shadow: bool = False) -> int:
        opening = str(next(self._numbers))[::-1]
        body = {"prompt": f"{opening}. {prompt}", "max_tokens": tokens, "logit_bias": self._bias, "seed": 0}
        headers = {SHADOW_HEADER: "format"} if shadow else {}
        async with self.session.post("/v1/completions", json=body, headers=headers) as reply:
            return (await reply.json())["usage"]["completion_tokens"]

    async def wait_for_shadows(self, count: int) -> None:
        while self.process.status() != psutil.STATUS_ZOMBIE:
            with suppress(aiohttp.ClientConnectionError):
                async with self.session.get("/healthz") as reply:
                    if (await reply.json())["sequences"]["shadow"] == count:
                        return
            await asyncio.sleep(0.2)
        sys.exit("the server has ended")


async def throughput(client: Client, concurrent: int, requests: int, tokens: int) -> tuple[float, float]:
    """Tokens a second, and tokens a second of the server's CPU time. Reading the prompts is included."""
    wall, cpu = time.perf_counter(), sum(client.process.cpu_times()[:2])
    written = 0
    for _ in range(requests // concurrent):
        written += sum(await asyncio.gather(*(client.complete(STORY, tokens) for _ in range(concurrent))))
    return written / (time.perf_counter() - wall), written / (sum(client.process.cpu_times()[:2]) - cpu)


@asynccontextmanager
async def full_shadow_queue(client: Client):
    """Long prompts and long generations, none of which ends during the measurement."""
    calls = [
        asyncio.create_task(client.complete(STORY * 12, 512, shadow=True)) for _ in range(QUEUE_SEQUENCES)
    ]
    await client.wait_for_shadows(QUEUE_SEQUENCES)
    yield
    assert not any(call.done() for call in calls), "the queue was not full throughout"
    for call in calls:
        call.cancel()
    await client.wait_for_shadows(0)
    # The pass that was under way runs to its end.
    while await asyncio.to_thread(client.process.cpu_percent, 0.3) > 5:
        continue


async def latencies(client: Client, count: int) -> list[float]:
    seconds = []
    for index in range(count):
        # Uneven pauses let the shadow work resume, and land the next request anywhere in it.
        await asyncio.sleep(0.1 + index * 0.037 % 0.2)
        start = time.perf_counter()
        await client.complete(TICKET, 4)
        seconds.append(time.perf_counter() - start)
    return seconds


async def measure(arguments: argparse.Namespace, port: int, process: psutil.Process) -> None:
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(
        f"http://127.0.0.1:{port}", connector=connector, raise_for_status=True
    ) as session:
        client = Client(session, arguments.model, process)
        await client.wait_for_shadows(0)
        await client.complete(STORY, 4)
        alone, together, idle, busy = [], [], [], []
        for _ in range(arguments.rounds):
            alone.append(await throughput(client, 1, 2, arguments.tokens))
            together.append(await throughput(client, CONCURRENT, CONCURRENT, arguments.tokens))
            idle += await latencies(client, 7)
            async with full_shadow_queue(client):
                busy += await latencies(client, 7)
    print("| Measure | Baseline | Under load | Ratio |\n|---|---|---|---|")
    for column, unit in enumerate(["second", "CPU second"]):
        rates = ([each[column] for each in runs] for runs in (alone, together))
        print_row(f"Tokens a {unit}: one at a time, then {CONCURRENT} at once", *rates)
    print_row(
        "Live latency in ms: idle, then with the shadow queue full",
        *([1000 * s for s in run] for run in (idle, busy)),
    )


def print_row(name: str, baseline: list[float], loaded: list[float]) -> None:
    first, second = statistics.median(baseline), statistics.median(loaded)
    print(f"| {name} | {first:.1f} | {second:.1f} | {second / first:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    port = free_port()
    command = [sys.executable, "-m", "gateway.local_server", arguments.model, "--port", str(port)]
    with subprocess.Popen(command) as server:
        try:
            asyncio.run(measure(arguments, port, psutil.Process(server.pid)))
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
