"""Config for the store."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from policies.config.section import Name, Section, VariableName

EMBEDDED = "embedded"


def check_store(store: str) -> str:
    if store == EMBEDDED:
        return store
    try:
        url = urlsplit(store)
        sound = url.scheme in ("redis", "rediss") and bool(url.hostname) and url.port != 0
    except ValueError:
        sound = False
    if not sound:
        raise ValueError("write embedded, redis://HOST:PORT/DB or, for TLS, rediss://HOST:PORT/DB")
    database = url.path.removeprefix("/") or "0"
    if url.query or url.fragment or not (database.isascii() and database.isdigit()):
        raise ValueError("only a database number may follow the port; other options go under the key redis")
    return store


StoreLocation = Annotated[str, Field(max_length=2000), AfterValidator(check_store)]


class Redis(Section):
    username: Name | None = None
    password_env: VariableName | None = None
    """The variable with the password."""
    ca_file: str | None = None
    """Certificates to trust beside the system's. The server's certificate and name are always checked."""
    cert_file: str | None = None
    """The certificate to show to a server that asks for one."""
    key_file: str | None = None
    """Its private key, unless `cert_file` holds it."""
    prefix: Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")] = "spreadgate"
    """Starts the name of every key, so that several deployments can share a server."""
    compact_minutes: Annotated[float, Field(gt=0, le=10_080)] | None = None
    """Have Redis rewrite its append-only file this often, which drops deleted samples from it."""

    @model_validator(mode="after")
    def key_has_certificate(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self
