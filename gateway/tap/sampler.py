"""Decides, from the request alone, whether it is sampled and whether an adopted format rewrites it."""

import random
import time
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import NamedTuple

import msgspec

from audit.dialects.base import Body, Dialect, Prompt, Unreadable, with_texts
from audit.dialects.bodies import read_body
from audit.dialects.registry import DIALECTS
from audit.formats.format import Refusal, rewrite
from audit.live.accounts import Budgets
from audit.live.adoption import applied_format
from audit.live.sample import MAX_SAMPLE_BYTES, Sample
from audit.live.subject import template_label
from audit.templates.matching import Match
from audit.templates.template import Template
from gateway.tap.interface import Decision
from gateway.tap.snapshot import Snapshot
from policies.budget import Ledger
from policies.config.root import Config
from policies.matching import Policy, highest_sample_rate, policy_for
from policies.sampling import Allowance, Appetite, appetite

# Matching delays a request, so a larger one is left to the workers unless it may need rewriting.
MAX_MATCHED_BYTES = 32 * 1024
MAX_KEYS = 4096
PASS = Decision(sampled=False)


class Found(NamedTuple):
    request: Body
    prompt: Prompt
    template: Template
    match: Match


class Sampler:
    def __init__(self, config: Config) -> None:
        self.snapshot = Snapshot()
        self._config = config
        self._ledgers: Mapping[str, Ledger] = {}
        self._appetites: dict[tuple[str, bool], Appetite] = {}
        self._allowances: dict[tuple[str, str, str | None], Allowance] = {}
        self._ceiling = lru_cache(MAX_KEYS)(partial(highest_sample_rate, config))
        self._policy = lru_cache(MAX_KEYS)(partial(policy_for, config))

    def take_ledgers(self, ledgers: Mapping[str, Ledger]) -> None:
        self._ledgers, self._appetites = ledgers, {}

    def decide(self, client: str, dialect: Dialect, model: str, body: bytes, name: str | None) -> Decision:
        draw = random.random()
        may_rewrite = (client, model) in self.snapshot.rewritten
        if not may_rewrite and draw >= self._ceiling(client, model):
            return PASS
        small = len(body) <= (MAX_SAMPLE_BYTES if may_rewrite else MAX_MATCHED_BYTES)
        found = self._find(client, dialect, model, body, name) if small else None
        template_id = found.template.id if found else None
        policy = self._policy_given(client, model, name, found)
        sampled = draw < policy.sample_rate and self._allow(policy, client, model, template_id)
        adopted = self.snapshot.adopted.get(template_id or "")
        if found and adopted and applied_format(adopted.adoption, policy.audit):
            texts = rewrite(found.template, adopted.format, found.prompt, found.match)
            if not isinstance(texts, Refusal):
                return Decision(
                    sampled, msgspec.json.encode(with_texts(found.request, texts)), adopted.format.id
                )
        return Decision(sampled)

    def policy_of(self, sample: Sample) -> Policy:
        client, model, name = sample.client, sample.model, sample.template_name
        found = self._find(client, DIALECTS[sample.dialect], model, sample.request, name)
        return self._policy_given(client, model, name, found)

    def _policy_given(self, client: str, model: str, name: str | None, found: Found | None) -> Policy:
        return self._policy(client, model, template_label(name, found.template if found else None))

    def _find(self, client: str, dialect: Dialect, model: str, body: bytes, name: str | None) -> Found | None:
        if not self.snapshot.index:
            return None
        try:
            request = read_body(body)
            prompt = dialect.read_prompt(request)
        except Unreadable:
            return None
        found = self.snapshot.index.find(client, dialect.name, model, prompt, name)
        return Found(request, prompt, *found) if found else None

    def _allow(self, policy: Policy, client: str, model: str, template_id: str | None) -> bool:
        """Each template has its own allowance, so a busy one crowds out no other."""
        kind, key = (policy.name, template_id is not None), (client, model, template_id)
        if kind not in self._appetites:
            accounts = Budgets(self._config, policy).accounts(self._ledgers)
            self._appetites[kind] = appetite(policy.audit, accounts, kind[1], time.time())
        if key not in self._allowances:
            if len(self._allowances) >= MAX_KEYS:
                del self._allowances[next(iter(self._allowances))]
            self._allowances[key] = Allowance()
        return self._allowances[key].take(self._appetites[kind], time.monotonic())
