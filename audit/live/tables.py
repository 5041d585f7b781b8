"""Typed records on top of the store's bytes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Generic, TypeVar

import msgspec

from audit.store.interface import Key, Record, Store

Value = TypeVar("Value")
Result = TypeVar("Result")


class Table(Generic[Value]):
    def __init__(self, name: str, kind: type[Value], ttl: float | None = None) -> None:
        self.name = name
        self.ttl = ttl
        self.decode: Callable[[bytes], Value] = msgspec.msgpack.Decoder(kind).decode

    def key(self, name: str) -> Key:
        return Key(self.name, name)

    async def get(self, store: Store, name: str) -> Value | None:
        return Changes(await store.read([self.key(name)])).get(self, name)

    async def scan(self, store: Store) -> dict[str, Value]:
        return {name: self.decode(raw) for name, raw in (await store.scan(self.name)).items()}


class Changes:
    """What one transaction has read, and what it will write."""

    def __init__(self, values: Mapping[Key, bytes]) -> None:
        self._values = values
        self.writes: dict[Key, Record | None] = {}

    def get(self, table: Table[Value], name: str) -> Value | None:
        """The record as it was when the transaction began. Its key must have been asked for."""
        raw = self._values.get(table.key(name))
        return None if raw is None else table.decode(raw)

    def put(self, table: Table[Value], name: str, value: Value, ttl: float | None = None) -> None:
        self.writes[table.key(name)] = Record(
            msgspec.msgpack.encode(value), table.ttl if ttl is None else ttl
        )

    def delete(self, *keys: Key) -> None:
        self.writes.update(dict.fromkeys(keys))


async def update(store: Store, keys: Sequence[Key], edit: Callable[[Changes], Result]) -> Result:
    """Runs `edit` as one atomic step. It may run again, and on another thread."""

    def change(values: Mapping[Key, bytes]) -> tuple[Mapping[Key, Record | None], Result]:
        changes = Changes(values)
        result = edit(changes)
        return changes.writes, result

    return await store.transact(keys, change)
