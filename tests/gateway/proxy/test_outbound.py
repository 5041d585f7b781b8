"""The way out: TLS, and a network's own proxy."""

import ssl

from tests.support.gateway import Gateway
from tests.support.redis import make_certificate
from tests.support.wire import RawUpstream, reply


def test_a_certificate_is_checked_against_the_trusted_ones(start, tmp_path):
    certificate, key = make_certificate(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = RawUpstream()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.script = lambda call: reply(b"%d %d" % (call.number, len(call.body)))
    url = server.url.replace("http:", "https:")
    with server:
        assert start(url).chat().json()["error"]["code"] == "upstream_tls"
        with Gateway(
            None, "--upstream", url, "--no-worker", env={"SSL_CERT_FILE": str(certificate)}
        ) as trusting:
            assert trusting.post("/v1/files", bytes(5_000_000)).content == b"1 5000000"
            assert trusting.post("/v1/files", b"{}").content.endswith(b" 2")


def test_calls_go_through_the_networks_proxy(start, raw, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, raw.url.removesuffix("/v1").replace("//", "//me:word@"))
    raw.script = lambda call: reply(status=403 if call.line.startswith("CONNECT") else 200)
    assert start("http://model.invalid/v1").get("/v1/models").status == 200
    assert (
        start("https://model.invalid/v1").get("/v1/models").json()["error"]["code"] == "upstream_unreachable"
    )
    assert [(line.split()[:2], headers["proxy-authorization"]) for line, headers, _ in raw.calls] == [
        (["GET", "http://model.invalid/v1/models"], "Basic bWU6d29yZA=="),
        (["CONNECT", "model.invalid:443"], "Basic bWU6d29yZA=="),
    ]
