from tests.support.gateway import Gateway
from tests.support.processes import free_port, run_cli, wait_for
from tests.support.tiny_models import save_tiny_model


def test_a_killed_model_comes_back_and_another_upstream_never_notices(tmp_path, upstream):
    save_tiny_model(tmp_path)
    config = {
        "upstreams": {"small": {"local_model": str(tmp_path)}, "hosted": {"base_url": upstream.url}},
        "routes": [{"model": "small", "upstream": "small"}, {"model": "*", "upstream": "hosted"}],
    }
    with Gateway(config, "--no-worker") as gateway:

        def ask_both():
            assert gateway.chat(model="other").status == 200
            return gateway.chat(model="small", max_tokens=5, seed=1)

        before = ask_both().json()["choices"]
        [process] = gateway.children("local_server")
        process.kill()
        wait_for(lambda: not process.is_running(), "the model's process to end")
        assert ask_both().status in (502, 503)
        wait_for(lambda: ask_both().status == 200, "the model to come back", seconds=240)
        assert ask_both().json()["choices"] == before
        [process] = gateway.children("local_server")
    assert not process.is_running()


def test_serve_names_a_model_that_cannot_load(tmp_path):
    done = run_cli(
        "serve",
        "--local-model",
        tmp_path,
        "--no-worker",
        "--listen",
        f"127.0.0.1:{free_port()}",
        cwd=tmp_path,
    )
    assert done.returncode == 2
    assert f"cannot load the model {tmp_path}: the folder has no config.json" in done.stderr
