"""A proxy's copy of what the workers have learned, fetched in the background."""

from dataclasses import dataclass, field

from audit.live.records import ADOPTED, CURRENT, REVISION, TEMPLATES, AdoptedFormat
from audit.store.interface import Store
from audit.templates.index import TemplateIndex


@dataclass(frozen=True)
class Snapshot:
    revision: str | None = None
    index: TemplateIndex = field(default_factory=TemplateIndex)
    # By template id.
    adopted: dict[str, AdoptedFormat] = field(default_factory=dict)
    # The clients and models that have an adopted format. Other traffic is not even parsed unless sampled.
    rewritten: frozenset[tuple[str, str]] = frozenset()


async def refreshed(snapshot: Snapshot, store: Store) -> Snapshot:
    revision = await REVISION.get(store, CURRENT)
    if revision == snapshot.revision:
        return snapshot
    templates = {name: stored.template for name, stored in (await TEMPLATES.scan(store)).items()}
    adopted = {
        each.template_id: each
        for each in (await ADOPTED.scan(store)).values()
        if each.template_id in templates and templates[each.template_id].version == each.version
    }
    scopes = [templates[name].scope for name in adopted]
    rewritten = frozenset((scope.client, scope.model) for scope in scopes)
    return Snapshot(revision, TemplateIndex(templates.values()), adopted, rewritten)
