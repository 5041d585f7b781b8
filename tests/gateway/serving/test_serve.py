"""`spreadgate serve` as real processes: starting, reloading, crashing and stopping."""

import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from tests.support.gateway import Caller, Gateway
from tests.support.processes import COMMAND, free_port, require_program, run_cli, wait_for
from tests.support.upstream import ScriptedUpstream
from tests.support.wire import LAST_CHUNK, STREAM_HEAD, RawClient, RawUpstream, chunk, delta, request

NOWHERE = "http://127.0.0.1:1/v1"
AS_APP = {"authorization": "Bearer key-of-app"}


def serving(url, **settings):
    return {"upstreams": {"main": {"base_url": url}}, **settings}


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def held():
    """An upstream whose streams stop after one word until `held.go` is set."""
    with RawUpstream() as server:
        server.go = threading.Event()

        def script(call):
            call.send(STREAM_HEAD + chunk(delta("first")))
            server.go.wait(120)
            return chunk(delta("last") + b"data: [DONE]\n\n") + LAST_CHUNK

        server.script = script
        yield server
        server.go.set()


def open_stream(gateway):
    client = RawClient(gateway.port, request())
    client.read_until(b"first")
    return client


def test_a_url_is_all_that_it_needs_and_its_log_tells_no_secret(upstream):
    with Gateway(None, "--upstream", f"{upstream.url}?key=url-secret", "--log-level", "debug") as gateway:
        answer = gateway.chat("private words", headers={"authorization": "Bearer own-secret"})
        assert answer.json()["choices"][0]["message"]["content"] == "ok"
        assert upstream.calls[0].headers["authorization"] == "Bearer own-secret"
        assert gateway.get("/api/templates").status == 200
        [line] = wait_for(lambda: gateway.log_lines(request_id=answer.headers["x-spreadgate-id"]))
        assert (line["status"], line["model"], line["upstream"]) == (200, "m", "default")
        metrics = gateway.metrics()
        labels = {"upstream": "default", "model": "m", "endpoint": "/v1/chat/completions"}
        assert metrics.value("spreadgate_requests_total", status="200", **labels) == 1
        assert metrics.value("spreadgate_request_duration_seconds_bucket", le="+Inf", **labels) == 1
        assert metrics.value("spreadgate_time_to_first_byte_seconds_count", **labels) == 1
        assert metrics.value("spreadgate_tokens_total", model="m", kind="completion") == 1
        assert metrics.value("spreadgate_store_up") == 1
        children = gateway.children()
        assert len(children) == 2
        gateway.process.send_signal(signal.SIGINT)
        assert gateway.process.wait(60) == 0
        assert all(map(is_gone, children))
        assert len(gateway.log_lines()) == len(gateway.log.splitlines())
        assert not [
            secret for secret in ("url-secret", "own-secret", "private words") if secret in gateway.log
        ]


def test_prometheus_accepts_the_metrics(upstream):
    promtool = require_program("promtool")
    with Gateway(None, "--upstream", upstream.url, "--no-worker") as gateway:
        gateway.chat()
        checked = subprocess.run([promtool, "check", "metrics"], input=gateway.metrics().text, text=True)
    assert checked.returncode == 0


def test_a_proxy_process_imports_nothing_heavy():
    script = "import sys, gateway.serving.proxy_main; print({'numpy', 'torch', 'fastapi'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_several_workers_share_counts_and_limits_and_survive_a_crash(upstream):
    clients = [
        {"name": "app", "key_env": "APP"},
        {"name": "slow", "key_env": "SLOW", "requests_per_minute": 1},
    ]
    env = {"APP": "key-of-app", "SLOW": "key-of-slow"}
    with Gateway(serving(upstream.url, clients=clients), "--workers", 2, "--no-worker", env=env) as gateway:
        first, second = gateway.children()
        statuses = []
        # With one process frozen, the other must take the requests.
        for frozen in (first, second):
            frozen.suspend()
            statuses.append(gateway.chat(headers={"authorization": "Bearer key-of-slow"}).status)
            with ThreadPoolExecutor(4) as pool:
                assert set(pool.map(lambda _: gateway.chat(headers=AS_APP).status, range(20))) == {200}
            frozen.resume()
        assert statuses == [200, 429]
        assert gateway.metrics().total("spreadgate_requests_total", status="200") == 41
        first.kill()
        second.kill()
        wait_for(lambda: is_gone(first) and is_gone(second))
        assert gateway.chat(headers=AS_APP).status == 200
        assert gateway.metrics().total("spreadgate_requests_total", status="200") == 42
        wait_for(lambda: len(gateway.children()) == 2)


def test_a_reload_takes_a_good_config_keeps_streams_and_refuses_a_bad_one(held):
    with ScriptedUpstream(lambda call: "new") as new, Gateway(serving(held.url), "--no-worker") as gateway:
        with open_stream(gateway) as client:
            assert gateway.reload(serving(new.url, data_dir="elsewhere"))
            assert b"new" in gateway.chat().content
            held.go.set()
            client.read_until(b"\r\n" + LAST_CHUNK)
        assert "data_dir takes effect only after a restart" in gateway.log
        unset_key = {"upstreams": {"main": {"base_url": held.url, "api_key_env": "NO_SUCH_VARIABLE"}}}
        for bad in ("upstreams: [", serving(held.url, limts={}), unset_key):
            assert not gateway.reload(bad)
            assert b"new" in gateway.chat().content
        assert "limts" in gateway.log
        assert gateway.metrics().value("spreadgate_config_reload_successful") == 0
        assert gateway.reload(serving(new.url))
        assert gateway.metrics().value("spreadgate_config_reload_successful") == 1


def test_sigterm_lets_open_streams_finish(held):
    with Gateway(serving(held.url), "--no-worker") as gateway, open_stream(gateway) as client:
        with RawClient(gateway.port) as idle:
            gateway.process.terminate()
            assert idle.read_to_end() == b""
        wait_for(lambda: not accepts(gateway.port))
        held.go.set()
        assert client.read_to_end().endswith(b"[DONE]\n\n\r\n" + LAST_CHUNK)
        assert gateway.process.wait(60) == 0
        assert gateway.log_lines(message="request", status=200)


@pytest.mark.parametrize(("patience", "signals"), [(0.2, 1), (600, 2)])
def test_a_stream_that_outlasts_the_stop_is_seen_to_break(held, patience, signals):
    config = serving(held.url, limits={"shutdown_seconds": patience})
    with Gateway(config, "--no-worker") as gateway, open_stream(gateway) as client:
        for _ in range(signals):
            gateway.process.terminate()
            wait_for(lambda: not accepts(gateway.port))
        assert not client.read_to_end().endswith(LAST_CHUNK)
        assert gateway.process.wait(60) == 0


def test_a_dead_worker_is_replaced_and_no_child_outlives_the_supervisor():
    with Gateway(serving(NOWHERE)) as gateway:
        [worker] = wait_for(lambda: gateway.children("worker_main"))
        wait_for(lambda: worker.nice() > psutil.Process(gateway.pid).nice() or worker.nice() == 19)
        worker.kill()
        wait_for(lambda: set(gateway.children("worker_main")) - {worker})
        children = gateway.children()
        gateway.process.kill()
        wait_for(lambda: all(map(is_gone, children)))


def test_a_log_that_nobody_reads_stalls_nothing(upstream, tmp_path):
    gateway = Caller(free_port())
    command = [
        *COMMAND,
        "serve",
        "--upstream",
        upstream.url,
        "--listen",
        f"127.0.0.1:{gateway.port}",
        "--no-worker",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE) as process:
        try:
            wait_for(lambda: accepts(gateway.port))
            assert {gateway.chat(model="m" * 200).status for _ in range(400)} == {200}
        finally:
            process.terminate()
        assert process.wait(60) == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "say what to serve"),
        (["--upstream", NOWHERE, "--local-model", "m"], "not both"),
        (["--upstream", "nowhere"], "base_url"),
        (["--upstream", NOWHERE, "--sample-rate", "2"], "audit.sample_rate"),
        (["--upstream", NOWHERE, "--audit-key-env", "NO_SUCH_VARIABLE"], "NO_SUCH_VARIABLE is not set"),
        (["--upstream", f"{NOWHERE}?key=k", "--listen", "0.0.0.0:0"], "add clients"),
        (
            ["--upstream", "http://localhost:{port}/v1", "--listen", "127.0.0.1:{port}"],
            "the gateway's own address",
        ),
        (["--upstream", NOWHERE, "--listen", "127.0.0.1:{port}"], "already in use"),
        (["-c", "missing.yaml"], "missing.yaml"),
    ],
)
def test_a_wrong_call_exits_2_with_the_cause(flags, message, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run_cli("serve", *(flag.format(port=taken.getsockname()[1]) for flag in flags), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert list(tmp_path.iterdir()) == []
