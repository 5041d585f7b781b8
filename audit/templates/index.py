"""Finds a request's template among many. A proxy needs nothing else from this package."""

from bisect import insort
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from audit.dialects.base import Prompt
from audit.templates.matching import Match, match
from audit.templates.pattern import unroll
from audit.templates.template import Scope, Template, fixed_size, is_too_large, settings_of

_PROBE_CHARACTERS = 64


class _Entry(NamedTuple):
    """A template with the strings that rule most requests out before a full match."""

    # Of two templates that fit, the one with more fixed text says more about the request.
    order: tuple[int, str]
    lead_start: str
    turn_start: str
    turn_end: str
    template: Template


class TemplateIndex:
    def __init__(self, templates: Iterable[Template] = ()) -> None:
        self._templates: dict[str, Template] = {}
        self._shelves: dict[tuple[Scope, str | None], list[_Entry]] = {}
        for template in templates:
            self.add(template)

    def __len__(self) -> int:
        return len(self._templates)

    def __iter__(self) -> Iterator[Template]:
        return iter(self._templates.values())

    def get(self, template_id: str) -> Template | None:
        return self._templates.get(template_id)

    def add(self, template: Template) -> None:
        """Replaces any template with the same id."""
        self.remove(template.id)
        self._templates[template.id] = template
        insort(self._shelves.setdefault(_shelf_of(template), []), _entry(template))

    def remove(self, template_id: str) -> None:
        if template := self._templates.pop(template_id, None):
            shelf = _shelf_of(template)
            self._shelves[shelf] = [entry for entry in self._shelves[shelf] if entry.template is not template]
            if not self._shelves[shelf]:
                del self._shelves[shelf]

    def learned_in(self, scope: Scope, name: str | None) -> list[Template]:
        return [
            entry.template for entry in self._shelves.get((scope, name), ()) if not entry.template.declared
        ]

    def find(
        self, client: str, dialect: str, model: str, prompt: Prompt, name: str | None = None
    ) -> tuple[Template, Match] | None:
        """A declared template goes first. A request with a name matches only a template of that name."""
        if not prompt.texts or is_too_large(prompt):
            return None
        named = Scope(client, dialect, model)
        learned = (named, name) if name else (Scope(client, dialect, model, settings_of(prompt)), None)
        for shelf in ((named, None), learned):
            for template in self._candidates(shelf, prompt):
                if name in (None, "", template.name) and (found := match(template, prompt)):
                    return template, found
        return None

    def _candidates(self, shelf: tuple[Scope, str | None], prompt: Prompt) -> Iterator[Template]:
        texts = [text.text for text in prompt.texts]
        opens = texts[0].startswith
        for _, lead_start, turn_start, turn_end, template in self._shelves.get(shelf, ()):
            if opens(lead_start):
                for text in texts:
                    if text.startswith(turn_start) and text.endswith(turn_end):
                        yield template
                        break


def _shelf_of(template: Template) -> tuple[Scope, str | None]:
    return template.scope, None if template.declared else template.name


def _entry(template: Template) -> _Entry:
    lead_start = unroll(template.texts[0].pattern)[0][0] if template.lead else ""
    last = unroll(template.texts[-1].pattern)[0]
    return _Entry(
        (-fixed_size(template), template.id), lead_start, last[0], last[-1][-_PROBE_CHARACTERS:], template
    )
