"""A real `spreadgate serve` process on a free loopback port."""

import json
import os
import signal
import subprocess
import tempfile
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.processes import COMMAND, free_port, wait_for


class Answer(NamedTuple):
    status: int
    headers: object
    content: bytes

    def json(self):
        return json.loads(self.content)


class Metrics:
    def __init__(self, text):
        self.text = text
        self.samples = [
            sample for family in text_string_to_metric_families(text) for sample in family.samples
        ]

    def series(self, name, **labels):
        return [each for each in self.samples if each.name == name and labels.items() <= each.labels.items()]

    def total(self, name, **labels):
        return sum(each.value for each in self.series(name, **labels))

    def value(self, name, **labels):
        """The one matching series, or None where it is absent."""
        found = self.series(name, **labels)
        assert len(found) <= 1, found
        return found[0].value if found else None


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *arguments):
        return None


class Caller:
    """Plain requests to a loopback port."""

    def __init__(self, port):
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.base_url = f"{self.url}/v1"
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), _NoRedirects)

    def request(self, method, path, body=None, headers=None, timeout=60):
        """A body that is not bytes is sent as JSON. An error's status is returned, not raised."""
        content = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        headers = ({} if body is None else {"content-type": "application/json"}) | (headers or {})
        request = urllib.request.Request(self.url + path, content, headers, method=method)
        try:
            response = self._opener.open(request, timeout=timeout)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return Answer(response.status, response.headers, response.read())

    def get(self, path, headers=None):
        return self.request("GET", path, headers=headers)

    def post(self, path, body, headers=None):
        return self.request("POST", path, body, headers)

    def chat(self, text="Hello", model="m", headers=None, **fields):
        body = {"model": model, "messages": [{"role": "user", "content": text}], **fields}
        return self.post("/v1/chat/completions", body, headers)


class Gateway(Caller):
    """`with Gateway(config, "--no-worker") as gateway:`. The config may be None where the flags say it all.

    It runs in `folder`, which holds its config, log and store; give the same one again to restart it.
    """

    def __init__(self, config=None, *flags, env=None, folder=None, port=None, host="127.0.0.1", wait=True):
        self._temporary = None if folder else tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.folder = Path(folder or self._temporary.name)
        super().__init__(port or free_port())
        self._log = self.folder / f"serve-{self.port}.log"
        self._config = self.folder / f"config-{self.port}.yaml"
        self._command = [*COMMAND, "serve", "--listen", f"{host}:{self.port}", *map(str, flags)]
        self._env = {**os.environ, **(env or {})}
        self._wait = wait
        if config is not None:
            self._config.write_text(yaml.safe_dump(config))
            self._command += ["-c", str(self._config)]

    def __enter__(self):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, cwd=self.folder, env=self._env, stdout=log, stderr=log
            )
        self.pid = self.process.pid
        try:
            if self._wait:
                wait_for(self._is_ready, "the gateway to be ready", seconds=240)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(20)
        self.process.kill()
        self.process.wait()
        if error and error[0]:
            print(self.log[-6000:])
        if self._temporary:
            self._temporary.cleanup()

    @property
    def log(self):
        """Lines reach it within a moment, so wait for one that you expect."""
        return self._log.read_text(errors="replace")

    def log_lines(self, **fields):
        lines = [json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if fields.items() <= line.items()]

    def children(self, role=""):
        """`role` is `proxy_main`, `worker_main` or `local_server`."""
        found = []
        for child in psutil.Process(self.pid).children():
            with suppress(psutil.Error):
                if role in " ".join(child.cmdline()):
                    found.append(child)
        return found

    def metrics(self):
        answer = self.get("/metrics")
        assert answer.status == 200, self.log[-3000:]
        return Metrics(answer.content.decode())

    def reload(self, config):
        """Sends SIGHUP with this config, or this text, and returns whether it was taken."""

        def verdicts():
            return [line for line in self.log_lines(process="supervisor") if "reloaded" in line["message"]]

        before = len(verdicts())
        self._config.write_text(config if isinstance(config, str) else yaml.safe_dump(config))
        self.process.send_signal(signal.SIGHUP)
        return wait_for(lambda: verdicts()[before:], "the reload", seconds=240)[0]["level"] == "info"

    def _is_ready(self):
        assert self.process.poll() is None, f"serve ended with {self.process.returncode}:\n{self.log[-3000:]}"
        with suppress(OSError):
            return self.get("/readyz").status == 200
        return False
