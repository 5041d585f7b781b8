import socket
import subprocess
import sys

from tests.support.processes import free_port


def failure(model, port):
    command = [sys.executable, "-m", "gateway.local_server", str(model), "--port", str(port)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert done.returncode == 2
    [line] = done.stderr.splitlines()
    return line


def test_a_model_that_cannot_load_is_named_with_the_reason(tmp_path):
    assert (
        failure(tmp_path, free_port()) == f"cannot load the model {tmp_path}: the folder has no config.json"
    )


def test_a_taken_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert failure("any", port).startswith(f"cannot listen on 127.0.0.1:{port}")
