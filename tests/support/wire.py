"""Both ends of HTTP as raw bytes, for what a well-behaved library would never send."""

import http.client
import json
import socket
import socketserver
import threading
from contextlib import suppress

from gateway.proxy.connection import NO_LINGER
from tests.support.gateway import Answer

STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
LAST_CHUNK = b"0\r\n\r\n"
PATIENCE = 30


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def delta(text):
    event = {"choices": [{"index": 0, "delta": {"content": text}}]}
    return b"data: %s\n\n" % json.dumps(event, ensure_ascii=False).encode()


def reply(body=b"{}", status=200, headers=b"content-type: application/json\r\n"):
    return b"HTTP/1.1 %d X\r\n%scontent-length: %d\r\n\r\n%s" % (status, headers, len(body), body)


def request(body=b'{"model":"m"}', target=b"POST /v1/chat/completions", headers=b""):
    return b"%s HTTP/1.1\r\nhost: 127.0.0.1\r\n%scontent-length: %d\r\n\r\n%s" % (
        target,
        headers,
        len(body),
        body,
    )


class RawCall(socketserver.StreamRequestHandler):
    """One connection. `number` counts the requests that it has carried."""

    disable_nagle_algorithm = True
    timeout = PATIENCE

    def handle(self):
        self.number = 0
        with suppress(OSError):
            while line := self.rfile.readline():
                self.number += 1
                self.line = line.decode().strip()
                self.headers = http.client.parse_headers(self.rfile)
                self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
                self.server.calls.append((self.line, self.headers, self.body))
                if answer := self.server.script(self):
                    self.send(answer)

    def send(self, data):
        self.request.sendall(data)

    def hang_up(self):
        self.request.shutdown(socket.SHUT_RDWR)

    def reset(self):
        self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, NO_LINGER)
        socket.close(self.request.detach())

    def wait_for_close(self):
        with suppress(ConnectionError):
            self.request.recv(1)
        self.server.closed.append(self)


class RawUpstream(socketserver.ThreadingTCPServer):
    """`script(call)` returns bytes to send, or sends them itself."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), RawCall)
        self.script = lambda call: reply()
        self.calls = []
        self.closed = []
        self.url = f"http://127.0.0.1:{self.server_address[1]}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class RawClient(socket.socket):
    def __init__(self, port, data=b""):
        super().__init__()
        self.settimeout(PATIENCE)
        self.connect(("127.0.0.1", port))
        self.received = b""
        self.sendall(data)

    def read_until(self, mark, count=1):
        while self.received.count(mark) < count:
            piece = self.recv(65536)
            assert piece, f"closed before {mark!r}, after {self.received[-500:]!r}"
            self.received += piece
        return self.received

    def read_to_end(self):
        with suppress(ConnectionResetError):
            while piece := self.recv(1 << 20):
                self.received += piece
        return self.received

    def answer(self, method="POST"):
        with http.client.HTTPResponse(self, method=method) as response:
            response.begin()
            return Answer(response.status, response.headers, response.read())


def exchange(port, data, method="POST"):
    with RawClient(port, data) as client:
        return client.answer(method)
