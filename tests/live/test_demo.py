import pytest

from tests.support.processes import run_cli
from tests.support.upstream import ScriptedUpstream


@pytest.mark.model
def test_the_demo_reports_on_each_template(tmp_path):
    """A quick run on a model too small to show much; `scripts/demo` is the real one."""
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    flags = ["--model", model, "--seconds", 5, "--listen", "127.0.0.1:0"]
    with ScriptedUpstream() as proxy:
        env = {"COLUMNS": "200", "http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""}
        done = run_cli("demo", "--exit", *flags, cwd=tmp_path, env=env, timeout=290)
    assert done.returncode == 0, done.stderr
    assert proxy.calls == []
    assert f"ticket-router on {model}: " in done.stdout
    assert f"review-sentiment on {model}: " in done.stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.model
def test_a_model_that_cannot_be_loaded_is_named(tmp_path):
    done = run_cli("demo", "--exit", "--model", tmp_path, "--listen", "127.0.0.1:0")
    assert done.returncode == 2
    assert f"cannot load the model {tmp_path}" in done.stderr
