"""What an endpoint's error reply means."""

import re
from typing import Any

import msgspec

from audit.models.service import CallFailed

_MESSAGE_CHARACTERS = 300
_TOO_LONG = re.compile(
    r"context[ _](length|window|size)|maximum (context|model length)|model's context|max_model_len"
    r"|too long|too many tokens",
    re.I,
)
# Codes and the services' own phrases. Plain "content policy" could be a prompt that the error quotes.
_FILTERED = re.compile(r"content_?(filter|policy)|content (filtering|management) policy", re.I)
_UNSUPPORTED = re.compile(r"unsupported|not support|unrecogni[sz]ed|unknown|not (permitted|allowed)", re.I)
_WRONG_PATH = re.compile(
    r"chat model|chat/completions|OperationNotSupported|not support(ed)?.*completion", re.I
)


class Rejected(CallFailed):
    """The endpoint answered with an error. `detail` may quote the prompt, so the message leaves it out."""

    def __init__(self, status: int, content: bytes, secrets: tuple[str, ...] = ()) -> None:
        error = _error_object(content)
        self.status = status
        self.code = _printable(error.get("code") or error.get("type") or "", secrets)
        self.parameter = _printable(error.get("param") or "", secrets)
        self.detail = _printable(error.get("message") or "", secrets)
        inner = error.get("innererror")
        self._inner_code = str(inner.get("code")) if isinstance(inner, dict) else ""
        known_code = re.fullmatch(r"[A-Za-z_]{1,40}", self.code)
        super().__init__(f"HTTP {status} ({self.code})" if known_code else f"HTTP {status}")

    @property
    def explanation(self) -> str:
        return f"{self}: {self.detail}" if self.detail else str(self)

    @property
    def too_long(self) -> bool:
        if self.status == 429:
            # A request larger than a whole minute's quota: no wait would let it through.
            return "request too large" in self.detail.lower()
        return self.status == 413 or (self.status < 500 and self._says(_TOO_LONG))

    @property
    def filtered(self) -> bool:
        return self.status in (400, 403) and self._says(_FILTERED)

    @property
    def out_of_credit(self) -> bool:
        return self.status == 402 or self.code == "insufficient_quota"

    @property
    def wrong_path(self) -> bool:
        """This model, or the whole endpoint, is not served at the path that was called."""
        return self.status in (404, 405, 501) or (self.status in (400, 422) and self._says(_WRONG_PATH))

    def refuses(self, parameter: str) -> bool:
        named = self.parameter == parameter or self._says(re.compile(rf"\b{parameter}\b"))
        return self.status in (400, 422) and named and self._says(_UNSUPPORTED)

    def _says(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(f"{self.code} {self._inner_code} {self.detail}"))


def holds_error(content: bytes) -> bool:
    """Some routers put an error in a reply of status 200."""
    return b'"error"' in content and bool(_decoded(content).get("error"))


def status_inside(content: bytes) -> int:
    code = _error_object(content).get("code")
    return code if isinstance(code, int) and 400 <= code < 600 else 502


def _decoded(content: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(content, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return {}


def _error_object(content: bytes) -> dict[str, Any]:
    body = _decoded(content)
    error = body.get("error") or body.get("detail") or body or content[:2048].decode(errors="replace")
    return error if isinstance(error, dict) else {"message": error}


def _printable(value: object, secrets: tuple[str, ...]) -> str:
    text = str(value)
    for secret in secrets:
        text = text.replace(secret, "[key]")
    words = "".join(character if character.isprintable() else " " for character in text[:4096]).split()
    return " ".join(words)[:_MESSAGE_CHARACTERS]
