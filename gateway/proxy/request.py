"""Finds the model that a request names, wherever its API puts it, and renames it for an alias."""

import json
import re
from codecs import BOM_UTF8
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import msgspec

from audit.dialects.base import Unreadable
from audit.dialects.bodies import inflate
from audit.live.sample import MAX_SAMPLE_BYTES
from gateway.proxy.refusal import Refusal

MAX_MODEL_CHARACTERS = 1000
MODEL_IN_PATH = re.compile(r"(?:/openai/deployments/([^/]+)/|(?:/openai/v1|/openai)?/models/(.+))")
MODEL_IN_QUERY = re.compile(r"(?:^|&)model=([^&]+)")
BOUNDARY = re.compile(r'multipart/form-data.*?boundary="?([^";]{1,200})', re.IGNORECASE)
FORM_FIELD = re.compile(rb';\s*name="?model"?(?:[;\r]|$)', re.IGNORECASE)
MAX_FORM_PARTS = 1000
MAX_PART_HEAD_BYTES = 8192


class Named(msgspec.Struct):
    model: Any = None


class Field:
    """A JSON object's key that equals no other, so that repeated keys all stay."""

    def __init__(self, _: type, name: str) -> None:
        self.name = name


_named = msgspec.json.Decoder(Named)
_every_field = msgspec.json.Decoder(dict[Field, msgspec.Raw], dec_hook=Field)
_raw_fields = msgspec.json.Decoder(dict[str, msgspec.Raw])


class Request(NamedTuple):
    """What is sent upstream. `path` has no `/v1`."""

    path: str
    query: str = ""
    body: bytes = b""
    encoding: str = ""
    content_type: str = ""

    def model(self, limit: int) -> str:
        """Empty where the request names none. `limit` bounds the inflated body."""
        if found := MODEL_IN_PATH.match(self.path):
            name: object = unquote(found[1] or found[2])
        elif found := self._model_in_query():
            name = unquote(found[1])
        else:
            name = self._model_in(self._inflated(limit))
        if not isinstance(name, str):
            return ""
        if len(name) > MAX_MODEL_CHARACTERS or not name.isprintable():
            message = f"A model's name may have {MAX_MODEL_CHARACTERS} characters, all printable."
            raise Refusal(400, "bad_model_name", message)
        return name

    def every_model(self, limit: int) -> list[object] | None:
        """Each name that some server might read from the body, or None if the body leaves that in doubt.

        Servers differ over repeated keys and over case, and OpenRouter also reads `models`.
        """
        if not self.body:
            return []
        body = self._inflated(limit)
        if (spans := self._form_spans(body)) is not None:
            return [body[start:end].decode(errors="replace") for start, end in spans]
        try:
            fields = _every_field.decode(body.removeprefix(BOM_UTF8)).items()
            values = [
                msgspec.json.decode(raw) for key, raw in fields if key.name.casefold() in ("model", "models")
            ]
        except (ValueError, RecursionError):
            return None
        return [name for value in values for name in (value if isinstance(value, list) else [value])]

    def renamed(self, model: str, limit: int) -> "Request":
        """The same request for another model. Values other than the name keep their bytes."""
        if found := self._model_in_query():
            return self._replace(
                query=self.query[: found.start(1)] + quote(model) + self.query[found.end(1) :]
            )
        path = self.path
        if found := MODEL_IN_PATH.match(path):
            start, end = found.span(1 if found[1] else 2)
            path = path[:start] + quote(model, safe="" if found[1] else "/:") + path[end:]
        body = self._inflated(limit)
        if not isinstance(self._model_in(body), str):
            return self._replace(path=path)
        if spans := self._form_spans(body):
            start, end = spans[-1]
            body = body[:start] + model.encode() + body[end:]
        else:
            body = _with_model(body.removeprefix(BOM_UTF8), model)
        return self._replace(path=path, body=body, encoding="")

    def _model_in_query(self) -> re.Match[str] | None:
        return MODEL_IN_QUERY.search(self.query) if self.query and self.path.endswith("/realtime") else None

    def _inflated(self, limit: int) -> bytes:
        if not self.encoding:
            return self.body
        try:
            return inflate(self.body, self.encoding, limit)
        except Unreadable as error:
            if error.reason == "too_large":
                raise body_too_large(limit) from None
            return b""

    def _model_in(self, body: bytes) -> object:
        if (spans := self._form_spans(body)) is not None:
            return body[slice(*spans[-1])].decode(errors="replace") if spans else None
        try:
            return _model_in_json(body.removeprefix(BOM_UTF8)) if body else None
        except RecursionError:
            raise Refusal(400, "json_too_deep", "The request's JSON is nested too deeply.") from None

    def _form_spans(self, body: bytes) -> list[tuple[int, int]] | None:
        """Where the values of a form's `model` fields lie, found without copying the files beside them."""
        if not (boundary := BOUNDARY.match(self.content_type)):
            return None
        delimiter = b"--" + boundary[1].encode()
        spans: list[tuple[int, int]] = []
        start = body.find(delimiter)
        for _ in range(MAX_FORM_PARTS + 1):
            if start < 0 or (end := body.find(b"\r\n" + delimiter, start + 1)) < 0:
                return spans
            head_end = body.find(b"\r\n\r\n", start, min(end + 2, start + MAX_PART_HEAD_BYTES))
            if head_end >= 0 and FORM_FIELD.search(body, start, head_end):
                spans.append((min(head_end + 4, end), end))
            start = end + 2
        raise Refusal(400, "too_many_parts", f"A form may have {MAX_FORM_PARTS} parts.")


def body_too_large(limit: int) -> Refusal:
    return Refusal(413, "body_too_large", f"The body is over the limit of {limit} bytes.")


def _model_in_json(body: bytes) -> object:
    try:
        return _named.decode(body).model
    except msgspec.ValidationError:
        return None
    except ValueError:
        pass
    # Many servers take NaN and half an emoji, which msgspec refuses. This parser is slow, hence the limit.
    try:
        lenient = json.loads(body) if len(body) <= MAX_SAMPLE_BYTES else None
    except ValueError:
        return None
    return lenient.get("model") if isinstance(lenient, dict) else None


def _with_model(body: bytes, model: str) -> bytes:
    with suppress(ValueError, RecursionError):
        return msgspec.json.encode({**_raw_fields.decode(body), "model": model})
    try:
        return json.dumps(json.loads(body) | {"model": model}).encode()
    except (ValueError, RecursionError):
        raise Refusal(
            400, "bad_request", "The body is not valid JSON, so its model cannot be renamed."
        ) from None
