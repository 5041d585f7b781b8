"""Runs the services of docker-compose.yml as plain processes, with their own commands and config files."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
import yaml

from tests.support.processes import COMMAND, free_port, require_program, wait_for

ROOT = Path(__file__).parents[2]
NAMES = ("OPENAI_API_KEY", "REDIS_PASSWORD", "APP_KEY", "SPREADGATE_ADMIN_KEY", "GRAFANA_PASSWORD")
SECRETS = {name: f"test-{name.lower()}-0123456789" for name in NAMES}
PORTS = {"gateway": 8000, "redis": 6379, "prometheus": 9090, "alertmanager": 9093}


def has_compose_plugin():
    command = ["docker", "compose", "version"]
    return shutil.which("docker") and subprocess.run(command, capture_output=True).returncode == 0


def compose_config(variables):
    if shutil.which("docker-compose"):
        command = ["docker-compose"]
    elif has_compose_plugin():
        command = ["docker", "compose"]
    else:
        pytest.skip("needs docker-compose")
    command.append("config")
    return subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True)


@cache
def services():
    result = compose_config(SECRETS)
    assert result.returncode == 0, result.stderr
    return yaml.safe_load(result.stdout)["services"]


def mounts(service):
    """Pairs of source and target. Compose 1 prints them as text and Compose 2 as mappings."""
    for mount in service["volumes"]:
        yield mount.split(":")[:2] if isinstance(mount, str) else (mount["source"], mount["target"])


def entry_point(name):
    if name == "prometheus":
        return [require_program("prometheus")]
    if name == "alertmanager":
        return [require_program("prometheus-alertmanager", "alertmanager")]
    return [] if name == "redis" else COMMAND


class Stack(ExitStack):
    """Each container's paths move into a folder, and its host name and port to a free port on loopback."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.ports = {name: free_port() for name in PORTS}
        self._checks = []

    def url(self, name):
        return f"http://127.0.0.1:{self.ports[name]}"

    def start(self, name, edit=None, port=None):
        """`edit` changes the text of the mounted files; `port` starts one more replica."""
        service, home = services()[name], self.folder / f"{name}-{len(self._checks)}"
        ports = self.ports | ({name: port} if port else {})
        targets = [target for _, target in mounts(service)]

        def localise(text):
            text = re.sub(rf"(?<![\w/.])({'|'.join(map(re.escape, targets))})\b", rf"{home}\1", text)
            text = re.sub(rf"\b(?:0\.0\.0\.0|(?:{'|'.join(PORTS)})(?=:\d))", "127.0.0.1", text)
            for host, number in PORTS.items():
                text = re.sub(rf"(?<=[: ]){number}\b", str(ports[host]), text)
            return text

        for source, target in mounts(service):
            path = Path(f"{home}{target}")
            (path.parent if source.startswith("/") else path).mkdir(parents=True, exist_ok=True)
            if source.startswith("/"):
                path.write_text((edit or str)(localise(Path(source).read_text())))
        search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = os.environ | service.get("environment", {}) | {"PATH": search_path}
        log = self.enter_context((home / "log").open("w"))
        command = [*entry_point(name), *map(localise, service["command"])]
        process = subprocess.Popen(command, cwd=home, env=env, stdout=log, stderr=log)
        self.callback(stop, process)
        kind, *words = map(localise, service["healthcheck"]["test"])
        self._checks.append((process, home, words[0] if kind == "CMD-SHELL" else shlex.join(words), env))

    def wait_until_healthy(self):
        for check in self._checks:
            wait_for(lambda check=check: is_healthy(*check), f"{check[1].name} to be healthy", seconds=120)


def is_healthy(process, home, command, env):
    assert process.poll() is None, (home / "log").read_text()
    return subprocess.run(command, shell=True, env=env, capture_output=True).returncode == 0


def stop(process):
    process.terminate()
    try:
        process.wait(20)
    finally:
        process.kill()
