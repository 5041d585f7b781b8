"""WebSockets pass through, under the same routes and keys as any request."""

import os

import aiohttp
import pytest
from aiohttp import web

from tests.support.processes import wait_for


async def echo(call):
    socket = web.WebSocketResponse(max_msg_size=0, protocols=["realtime"])
    await socket.prepare(call.request)
    await socket.send_str(f"{call.request.query['model']} {call.headers['authorization']}")
    async for message in socket:
        if message.data == b"enough":
            await socket.close(code=4001)
        else:
            await socket.send_bytes(message.data)
    return socket


async def test_frames_pass_both_ways_until_the_upstream_closes(start, upstream):
    upstream.script = echo
    routes = [{"model": "voice", "upstream": "main", "upstream_model": "real"}]
    proxy = start(upstream.url, {"routes": routes}, {"UP": "upstream-secret"}, api_key_env="UP")
    url = f"{proxy.base_url}/realtime?model=voice"
    async with (
        aiohttp.ClientSession() as http,
        http.ws_connect(url, protocols=["realtime"], max_msg_size=0) as socket,
    ):
        assert (socket.protocol, await socket.receive_str()) == ("realtime", "real Bearer upstream-secret")
        for frame in (b"small", os.urandom(8 * 2**20)):
            await socket.send_bytes(frame)
            assert await socket.receive_bytes() == frame
        await socket.send_bytes(b"enough")
        assert (await socket.receive()).data == 4001
    assert proxy.recorded()[0]["status"] == 101
    wait_for(lambda: not proxy.listener.connections)


async def test_a_refused_handshake_reaches_the_client(start, upstream):
    upstream.script = lambda call: web.json_response({}, status=401)
    proxy = start(upstream.url)
    async with aiohttp.ClientSession() as http:
        with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):
            await http.ws_connect(f"{proxy.base_url}/realtime")


async def test_a_client_with_allowed_models_gets_no_tunnel(start, upstream):
    proxy = start(upstream.url, {"clients": [{"name": "a", "key_env": "A", "models": ["m"]}]}, {"A": "key"})
    async with aiohttp.ClientSession(headers={"authorization": "Bearer key"}) as http:
        with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
            await http.ws_connect(f"{proxy.base_url}/realtime?model=m")
    assert upstream.calls == []
