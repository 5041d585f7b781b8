"""The whole config."""

from pydantic import Field

from policies.config.auditing import Audit, DeclaredTemplate, Price, Worker
from policies.config.section import Name, Section, VariableName
from policies.config.traffic import Client, Limits, Route, Upstream


class Config(Section):
    listen: str = "127.0.0.1:8000"
    store: str = "embedded"
    """`embedded`, or a `redis://` or `rediss://` URL."""
    data_dir: str = ".spreadgate"
    upstreams: dict[Name, Upstream] = Field(min_length=1)
    routes: tuple[Route, ...] = ()
    """The first match wins. Optional with one upstream."""
    clients: tuple[Client, ...] = ()
    admin_key_env: VariableName = "SPREADGATE_ADMIN_KEY"
    limits: Limits = Limits()
    audit: Audit = Audit()
    templates: tuple[DeclaredTemplate, ...] = ()
    prices: tuple[Price, ...] = ()
    worker: Worker = Worker()
