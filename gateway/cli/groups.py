"""Lets commands share a group of flags, which typer cannot: a dataclass parameter stands for its fields."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any

Command = Callable[..., None]


def with_groups_expanded(command: Command) -> Command:
    """The command as typer must see it, with one parameter for each flag."""
    own = inspect.signature(command).parameters
    members = {
        name: inspect.signature(own[name].annotation).parameters
        for name, each in own.items()
        if is_dataclass(each.annotation)
    }
    flags = [flag for name in own for flag in (members[name].values() if name in members else [own[name]])]

    def expanded(**values: Any) -> None:
        for name, fields in members.items():
            values[name] = own[name].annotation(**{field: values.pop(field) for field in fields})
        command(**values)

    expanded.__doc__ = command.__doc__
    expanded.__annotations__ = {flag.name: flag.annotation for flag in flags}
    signature = inspect.Signature([flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags])
    expanded.__signature__ = signature  # type: ignore[attr-defined]
    return expanded
