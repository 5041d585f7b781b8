"""Running the real command, and waiting for real processes."""

import os
import shutil
import socket
import subprocess
import sys
import time

import pytest

COMMAND = [sys.executable, "-m", "spreadgate"]


def require_program(*names):
    """The path of the first of these programs that is installed."""
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]}")


def run_cli(*arguments, cwd=None, env=None, timeout=240):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=timeout,
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what="the condition", seconds=60):
    """Polls until `condition` gives a true value, and returns that value."""
    deadline = time.monotonic() + seconds
    pause = 0.02
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(pause)
        # Eager polling would take the processor from what it waits for.
        pause = min(pause * 1.5, 0.5)
    return value
