"""A real redis-server on a free port."""

import signal
import subprocess
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.processes import free_port, require_program, wait_for

PASSWORD_ENV = "TEST_REDIS_PASSWORD"


def make_certificate(folder):
    """Self-signed, for 127.0.0.1; it serves as the authority and as both sides' certificate."""
    certificate, key = folder / "redis.crt", folder / "redis.key"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test"
    command = [require_program("openssl"), *options.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return str(certificate), str(key)


class RedisServer:
    """Keeps an append-only file, so that `kill()` and `start()` lose nothing."""

    def __init__(self, folder, password=None, tls=False, options=(), append_only=True):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.password = password
        self.options = options
        self.append_only = append_only
        self.certificate, self.key = make_certificate(self.folder) if tls else (None, None)
        self.url = f"{'rediss' if tls else 'redis'}://127.0.0.1:{self.port}/0"
        self.env = {PASSWORD_ENV: password} if password else {}

    @property
    def config(self):
        settings = {"password_env": PASSWORD_ENV} if self.password else {}
        if self.certificate:
            settings |= {"ca_file": self.certificate, "cert_file": self.certificate, "key_file": self.key}
        return {"store": self.url, "redis": settings}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()

    def start(self):
        command = [require_program("redis-server"), *self.options]
        command += ["--bind", "127.0.0.1", "--dir", self.folder, "--logfile", "redis.log"]
        command += ["--save", "", "--appendonly", "yes" if self.append_only else "no"]
        if self.password:
            command += ["--requirepass", self.password]
        if self.certificate:
            command += ["--port", 0, "--tls-port", self.port, "--tls-key-file", self.key]
            command += ["--tls-cert-file", self.certificate, "--tls-ca-cert-file", self.certificate]
        else:
            command += ["--port", self.port]
        # With SIGXFSZ still ignored, a limit on file size acts as a full disk.
        self.process = subprocess.Popen(list(map(str, command)), restore_signals=False)
        wait_for(self._answers, "redis-server")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def client(self):
        tls = {"ssl_ca_certs": self.certificate, "ssl_certfile": self.certificate, "ssl_keyfile": self.key}
        return redis.Redis(
            "127.0.0.1",
            self.port,
            password=self.password,
            retry=Retry(NoBackoff(), 0),
            ssl=bool(self.certificate),
            **tls,
        )

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "redis.log").read_text()
        try:
            with self.client() as client:
                return client.ping()
        except redis.RedisError:
            return False
