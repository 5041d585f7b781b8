"""Reads YAML strictly: no repeated key, no explosion of aliases, no line of the file in an error."""

import re
from typing import Any

import yaml

from policies.config.messages import shown
from policies.errors import InputError

MAX_VALUES = 100_000
MAX_DEPTH = 32
NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()
QUOTED = re.compile(r"""(['"]).{3,}\1""")
TOKEN_NAME = re.compile(r"'(<[a-z ]+>)'")


class Loader(yaml.SafeLoader):
    """Reads `5e6` as a number, as YAML 1.2 does."""


Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^\d+(?:\.\d+)?[eE][-+]?\d+$"), list("0123456789")
)


def parse_yaml(content: bytes) -> Any:
    try:
        loader = Loader(content)
        root = loader.get_single_node()
        if root is None:
            return None
        check_tree(root)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        raise InputError(describe(error, content)) from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"not text, at position {error.position}; save the file as UTF-8") from None
    except RecursionError:
        raise InputError(f"nested more than {MAX_DEPTH} deep") from None
    except (ValueError, LookupError, AttributeError, TypeError, OverflowError):
        # PyYAML lets these escape from scalars such as `2026-13-45` and `!!bool maybe`.
        raise InputError(
            "a value looks like a date, a number or a tag but is none; put it in quotes"
        ) from None


def describe(error: yaml.MarkedYAMLError, content: bytes) -> str:
    problem = error.problem or "not YAML"
    if "'\\t'" in problem:
        problem = "found a tab; indent with spaces"
    elif "alias" in f"{error.context} {problem}":
        problem = 'a value that starts with * needs quotes, as in "*"'
    problem = QUOTED.sub("<hidden>", TOKEN_NAME.sub(r"\1", problem))
    if (position := content.find(NO_BREAK_SPACE)) >= 0:
        line = len(content[: position + 1].splitlines())
        problem += f"; line {line} holds a no-break space, which YAML does not read as a space"
    mark = error.problem_mark
    return f"line {mark.line + 1}, column {mark.column + 1}: {problem}" if mark else problem


def check_tree(root: yaml.Node) -> None:
    """Walks the document with its aliases expanded."""
    waiting, count = [(root, 1)], 1
    while waiting:
        node, depth = waiting.pop()
        if isinstance(node, yaml.ScalarNode):
            continue
        children = node.value
        if isinstance(node, yaml.MappingNode):
            check_keys(node)
            children = [child for pair in node.value for child in pair]
        count += len(children)
        if depth > MAX_DEPTH:
            raise InputError(f"line {node.start_mark.line + 1}: nested more than {MAX_DEPTH} deep")
        if count > MAX_VALUES:
            raise InputError(f"holds more than {MAX_VALUES:,} values")
        waiting.extend((child, depth + 1) for child in children)


def check_keys(mapping: yaml.MappingNode) -> None:
    lines: dict[str, int] = {}
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode):
            line = key.start_mark.line + 1
            if key.value in lines:
                raise InputError(f"line {line}: {shown(key.value)} is already set on line {lines[key.value]}")
            lines[key.value] = line
