"""How live and shadow calls reach an upstream: the URL for a path, and the header for a key."""

import re
from base64 import b64encode
from ipaddress import ip_address
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from policies.config.traffic import Upstream

AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
AZURE_ROOT = "/openai/"
# What an Azure-style path brings itself, and so replaces in the base URL.
API_ROOT = re.compile(r"(?:/openai(?:/.*)?|/v1)$")
SECRET_PARAMETER = re.compile(r"(?i)(?:key|token|sig|signature|^code)$|secret|auth|password|credential")


def upstream_url(base_url: str, path: str) -> str:
    """`path` is what follows `/v1` in a request, or all of an Azure path, with its query.

    The result has no user name or password: `key_headers` sends those.
    """
    base = urlsplit(base_url)
    return f"{base.scheme}://{base.netloc.rpartition('@')[2]}{_path_and_query(base, path)}"


def _path_and_query(base: SplitResult, path: str) -> str:
    root = base.path.rstrip("/")
    if path.startswith(AZURE_ROOT):
        root = API_ROOT.sub("", root)
    elif not root:
        root = "/openai/v1" if _is_azure(base) else "/v1"
    if not base.query:
        return root + path
    path, _, query = path.partition("?")
    ours = {_parameter_name(pair) for pair in base.query.split("&")}
    theirs = [pair for pair in query.split("&") if pair and _parameter_name(pair) not in ours]
    return f"{root}{path}?{'&'.join([base.query, *theirs])}"


def key_headers(upstream: Upstream, path: str, key: str | None) -> dict[str, str]:
    """The headers that carry this key, and any user name and password in the base URL."""
    base = urlsplit(upstream.base_url or "")
    headers = {"authorization": basic_credentials(base)} if base.username else {}
    for name in _key_header_names(upstream, base, path) if key else ():
        headers[name] = f"Bearer {key}" if name == "authorization" else f"{key}"
    return headers


def basic_credentials(url: SplitResult) -> str:
    login = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
    return f"Basic {b64encode(login.encode()).decode()}"


def is_loopback(host: str) -> bool:
    host = host.lower().removesuffix(".")
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def outbound_proxy(base_url: str) -> str | None:
    """From `HTTPS_PROXY` and its kin. Loopback is always called directly."""
    base = urlsplit(base_url)
    if is_loopback(host := base.hostname or "") or proxy_bypass(host):
        return None
    proxy = getproxies().get(base.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def without_credentials(path: str) -> str:
    """A path whose query has lost every parameter that may hold a key."""
    path, _, query = path.partition("?")
    kept = [pair for pair in query.split("&") if pair and not _is_secret(pair)]
    return f"{path}?{'&'.join(kept)}" if kept else path


def url_secrets(base_url: str) -> list[str]:
    """The credentials that a URL itself holds."""
    base = urlsplit(base_url)
    keys = [pair.partition("=")[2] for pair in base.query.split("&") if _is_secret(pair)]
    return [secret for secret in (base.password or base.username, *keys) if secret]


def _is_secret(pair: str) -> bool:
    return bool(SECRET_PARAMETER.search(_parameter_name(pair)))


def _parameter_name(pair: str) -> str:
    return unquote(pair.partition("=")[0])


def _is_azure(base: SplitResult) -> bool:
    return (base.hostname or "").endswith(AZURE_HOSTS)


def _key_header_names(upstream: Upstream, base: SplitResult, path: str) -> tuple[str, ...]:
    if upstream.key_header != "auto":
        return (upstream.key_header,)
    if base.hostname == "api.anthropic.com":
        return ("x-api-key",)
    if path.startswith("/messages"):
        # Other servers of Anthropic's API read one or the other.
        return ("authorization", "x-api-key")
    if _is_azure(base) or path.startswith(AZURE_ROOT) or "/openai/deployments/" in base.path:
        return ("api-key",)
    return ("authorization",)
