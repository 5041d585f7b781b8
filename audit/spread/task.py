"""A template and the labelled data that fills it."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec
import yaml

from audit.offline.json_files import read_json
from audit.offline.tables import read_table, table_of
from audit.offline.text import FilePath, read_text, source_name
from audit.spread.natural_instructions import NaturalTask, is_natural_task, read_natural_task
from audit.templates.declared import declare
from audit.templates.template import Template
from policies.errors import InputError

MAX_TEMPLATE_CHARACTERS = 100_000
_CHAT_OPENING = re.compile(
    r'\s*(?:\[\s*\{\s*"|\{\s*"(?s:.*)"role"|(?:(?:#.*|---|messages:) *\n\s*+)*+- +role:)'
)

Data = FilePath | Sequence[Mapping[str, Any]]


class ChatMessage(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    role: Literal["system", "user", "assistant"]
    content: str


# Text or messages, with `{column}` fields. The last field is the expected answer.
TemplateText = str | tuple[ChatMessage, ...]


class Item(msgspec.Struct, frozen=True, omit_defaults=True):
    # A value for each of the template's fields. The answer's is empty where the data has none.
    row: dict[str, str]
    other_answers: tuple[str, ...] = ()


class SpreadTask(msgspec.Struct, frozen=True, kw_only=True):
    source: str
    template: TemplateText
    instruction: str = ""
    items: tuple[Item, ...]
    # Where few-shot examples come from. Without any, they come from the items.
    examples: tuple[Item, ...] = ()
    notes: tuple[str, ...] = ()


def read_template(path: FilePath) -> TemplateText:
    """Plain text, or chat messages as JSON or YAML. Whitespace that closes a file is not template."""
    text, source = read_text(path), source_name(path)
    _check_length(text, source)
    if not _CHAT_OPENING.match(text) and Path(path).suffix.lower() not in (".json", ".yaml", ".yml"):
        return text.lstrip("\n").rstrip()
    try:
        # YAML's base loader builds only text, lists and maps, so a reply of `no` or `1` stays as written.
        is_json = text.lstrip().startswith(("[", "{"))
        content = msgspec.json.decode(text) if is_json else yaml.load(text, yaml.BaseLoader)
        listed = content.get("messages") if isinstance(content, dict) else content
        messages = msgspec.convert(listed, tuple[ChatMessage, ...])
    except (msgspec.DecodeError, yaml.YAMLError, RecursionError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f'{source} is not a list of messages with a "role" and a quoted "content": {cause}'
        ) from None
    return tuple(ChatMessage(message.role, message.content.rstrip("\n")) for message in messages)


def declare_text(text: TemplateText, locked_labels: Sequence[str] = ()) -> Template:
    declared = text if isinstance(text, str) else [(message.role, message.content) for message in text]
    template = declare(declared, locked_labels=locked_labels)
    fields = template.fields()
    if len(set(fields)) < 2:
        raise InputError("a template needs a {column} for the input and, last, another for the answer")
    if fields[-1] in fields[:-1]:
        raise InputError(f"the answer's field, {{{fields[-1]}}}, stands twice, which gives the answer away")
    return template


def load_spread_task(
    data: Data,
    template: TemplateText | None = None,
    *,
    instruction: str | None = None,
    examples: Data | None = None,
    labelled: bool = True,
) -> SpreadTask:
    """`data` is a file or a list of rows. A Super-NaturalInstructions file brings template and instruction.

    Unless `labelled`, the data needs no column for the template's last field.
    """
    source = source_name(data) if isinstance(data, str | os.PathLike) else "the list of rows"
    natural = _natural_task(data, sure=template is None)
    if natural:
        template = natural.template if template is None else template
        instruction = natural.instruction if instruction is None else instruction
    if template is None:
        raise InputError(f"{source} is not a Super-NaturalInstructions task, so it needs a --template")
    _check_length(instruction or "", "the instruction")
    fields = declare_text(template).fields()
    items = _items(natural.rows if natural else data, source, fields if labelled else fields[:-1], fields)
    notes = []
    if natural:
        items = [Item(item.row, others) for item, others in zip(items, natural.other_answers, strict=True)]
        if natural.misfits:
            notes.append(f"{natural.misfits:,} instances are left out: they lack the format of the others.")
    if labelled and (unanswered := sum(not item.row[fields[-1]] for item in items)):
        items = [item for item in items if item.row[fields[-1]]]
        notes.append(f"{unanswered:,} rows are left out: their {fields[-1]!r} is empty.")
    pool = [] if examples is None else _items(examples, "the list of examples", fields, fields)
    if not all(example.row[fields[-1]] for example in pool):
        raise InputError(f"an example has an empty {fields[-1]!r}")
    return SpreadTask(
        source=source,
        template=template,
        instruction=(instruction or "").strip(),
        items=tuple(items),
        examples=tuple(pool),
        notes=tuple(notes),
    )


def _natural_task(data: Data, sure: bool) -> NaturalTask | None:
    """A pipe can be read only once, so with a template it is taken for a table."""
    if not isinstance(data, str | os.PathLike):
        return None
    is_json = Path(data).suffix.lower() == ".json"
    if not (is_json or sure):
        return None
    try:
        content = read_json(data)
    except InputError:
        if sure and (is_json or not Path(data).exists()):
            raise
        return None
    return read_natural_task(content, source_name(data)) if is_natural_task(content) else None


def _items(data: Data, source: str, required: Sequence[str], fields: Sequence[str]) -> list[Item]:
    if isinstance(data, str | os.PathLike):
        table = read_table(data, required)
    else:
        table = table_of([(1, dict(row)) for row in data], source, required)
    return [Item({field: row.get(field, "") for field in fields}) for row in table.rows]


def _check_length(text: str, source: str) -> None:
    if len(text) > MAX_TEMPLATE_CHARACTERS:
        raise InputError(f"{source} is longer than the limit of {MAX_TEMPLATE_CHARACTERS:,} characters")
