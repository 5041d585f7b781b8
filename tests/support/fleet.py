"""Gateways and workers as separate processes on one store."""

import asyncio
import os
import resource
import sqlite3
import subprocess
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psutil
import yaml

from tests.support.gateway import Gateway
from tests.support.processes import COMMAND, wait_for
from tests.support.redis import RedisServer
from tests.support.stores import bytes_in, store_from
from tests.support.worlds import INSTRUCTION

STORES = ("embedded", "redis")
# Spares a test the learning.
TICKETS = {"name": "tickets", "messages": [{"content": f"{INSTRUCTION}\n\nTicket: {{text}}\nQueue:"}]}


class Fleet(ExitStack):
    def __init__(self, folder, store):
        super().__init__()
        self.folder = Path(folder)
        self.data = self.folder / "data"
        self.redis = None
        self.store_settings = {"data_dir": str(self.data)}
        if store == "redis":
            self.redis = self.enter_context(RedisServer(self.data, options=["--rdbcompression", "no"]))
            self.store_settings = self.redis.config
        self.config_file = self.folder / "fleet.yaml"
        self.env = {}
        self._logs = []
        self._pids = []

    def configure(self, config):
        self.config = config | self.store_settings
        self.config_file.write_text(yaml.safe_dump(self.config))

    def gateway(self, *flags):
        gateway = self.enter_context(Gateway(self.config, *flags, env=self.env, folder=self.folder))
        self._pids.append(gateway.pid)
        return gateway

    def processes(self):
        parents = list(map(psutil.Process, self._pids))
        return parents + [child for parent in parents for child in parent.children()]

    def workers(self, count=1):
        """Returns once they all run."""
        started = [self._start_worker() for _ in range(count)]
        for process, log in started:
            wait_for(lambda p=process, log=log: has_started(p, log), "a worker", seconds=180)
        return [process for process, _ in started]

    def stored_bytes(self):
        """All that the store holds after a sweep: SQLite's files, or the keys and values of Redis."""
        asyncio.run(self._sweep())
        if self.redis is None:
            return bytes_in(self.data)
        with self.redis.client() as client:
            return b"".join(key + (client.dump(key) or b"") for key in client.scan_iter(count=1000))

    def logs(self):
        return "".join(path.read_text(errors="replace") for path in self.folder.glob("*.log"))

    async def _sweep(self):
        store = store_from(self.store_settings)
        await store.sweep()
        await store.close()

    def _start_worker(self):
        self._logs.append(log := self.folder / f"worker-{len(self._logs)}.log")
        with log.open("w") as file:
            command = [*COMMAND, "worker", "-c", self.config_file]
            process = subprocess.Popen(command, env=os.environ | self.env, stdout=file, stderr=file)
        self._pids.append(process.pid)
        self.callback(process.wait)
        self.callback(process.kill)
        return process, log


def has_started(process, log):
    assert process.poll() is None, log.read_text()
    return "running" in log.read_text()


@contextmanager
def killed(fleet):
    fleet.redis.kill()
    yield
    fleet.redis.start()


@contextmanager
def frozen(fleet):
    if fleet.redis:
        fleet.redis.freeze()
        yield
        fleet.redis.thaw()
        return
    with closing(sqlite3.connect(fleet.data / "store.sqlite", timeout=60)) as stuck:
        stuck.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def disk_full(fleet):
    """With a limit of 0 on the size of files, every write to one fails."""
    writers = [psutil.Process(fleet.redis.process.pid)] if fleet.redis else fleet.processes()
    for writer in writers:
        writer.rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    yield
    for writer in writers:
        writer.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
