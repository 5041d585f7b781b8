import psutil
import pytest

from tests.support.gateway import Gateway
from tests.support.processes import run_cli, wait_for

pytestmark = pytest.mark.model
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_a_local_model_is_started_restarted_and_stopped(upstream):
    upstreams = {
        "hosted": {"base_url": upstream.url},
        "small": {"local_model": MODEL, "local_options": {"device": "cpu"}},
    }
    routes = [{"model": "small", "upstream": "small"}, {"model": "*", "upstream": "hosted"}]
    with Gateway({"upstreams": upstreams, "routes": routes}, "--no-worker") as gateway:
        assert gateway.chat(model="small", max_tokens=2).json()["usage"]["completion_tokens"] > 0
        [model] = gateway.children("local_server")
        assert gateway.reload({"upstreams": upstreams, "routes": routes, "limits": {"open_requests": 9}})
        assert gateway.children("local_server") == [model]
        model.kill()
        wait_for(lambda: gateway.get("/readyz").status == 503)
        assert (gateway.chat(model="small").status, gateway.chat().status) == (503, 200)
        wait_for(lambda: gateway.get("/readyz").status == 200, seconds=240)
        assert gateway.chat(model="small", max_tokens=2).status == 200
        [model] = gateway.children("local_server")
    assert not psutil.pid_exists(model.pid)


def test_a_model_that_cannot_be_loaded_is_named_with_the_reason(tmp_path):
    result = run_cli("serve", "--local-model", tmp_path, "--listen", "127.0.0.1:0", cwd=tmp_path)
    assert result.returncode == 2
    assert result.stderr.splitlines()[-1].startswith("spreadgate: ")
    assert str(tmp_path) in result.stderr.splitlines()[-1]
