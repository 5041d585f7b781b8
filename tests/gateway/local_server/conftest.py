import json
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress

import openai
import pytest

from tests.support.processes import free_port, wait_for

SERVER = [sys.executable, "-m", "gateway.local_server"]


class Server:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"
        self.client = openai.OpenAI(base_url=f"{self.url}/v1", api_key="none", max_retries=0)

    def sequences(self):
        """How many are waiting or running, or None while the server is not listening."""
        with suppress(OSError), urllib.request.urlopen(f"{self.url}/healthz") as reply:
            return json.load(reply)["sequences"]

    def complete(self, prompt, **settings):
        return self.client.completions.create(model="any", prompt=prompt, **settings)

    def chat(self, content, **settings):
        messages = [{"role": "user", "content": content}] if isinstance(content, str) else content
        return self.client.chat.completions.create(model="any", messages=messages, **settings)


@contextmanager
def running_server(model, *arguments):
    port = free_port()
    process = subprocess.Popen(
        [*SERVER, model, "--port", str(port), *arguments], stderr=subprocess.PIPE, text=True
    )
    try:
        server = Server(port)
        wait_for(lambda: server.sequences() or process.poll() is not None, "the model to load", 240)
        yield server
    finally:
        process.terminate()
        errors = process.communicate(timeout=60)[1]
    assert (process.returncode, errors) == (0, "")


@pytest.fixture(scope="module")
def server(request):
    """A real server process for the module's `MODEL`, with small queues."""
    with running_server(request.module.MODEL, "--queue", "16") as running:
        yield running
