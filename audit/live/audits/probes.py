"""One probe, put to a model without and with reasoning."""

import asyncio
from collections.abc import Sequence

from audit.dialects.base import Reply, Usage
from audit.live.evidence import Evidence
from audit.live.exchange import Call, Destination, Skip, tokens_in
from audit.live.observation import Audit, Outcome, Plan, Service, services_of
from audit.live.purse import Purse, cost_of, service_cost
from audit.live.subject import ALL_DIMENSIONS, Standing, Subject
from audit.reasoning.parser import is_biased
from audit.reasoning.probes import REPLY_TOKENS, Item, extraction_prompt
from audit.scorers.interface import Scorer, Turn
from audit.scorers.refusal import goes_along
from audit.stats.tally import Side
from policies.config import auditing
from policies.sharing import HOUR

# What a chat template adds around a question.
FRAMING_TOKENS = 40


class ProbeAudit(Audit):
    track = "probe"
    label = "probe"

    def __init__(
        self,
        item: Item,
        destination: Destination,
        system: str,
        settings: auditing.Audit,
        prices: Sequence[auditing.Price],
        judge: Scorer | None,
    ) -> None:
        """Without a `judge`, rules tell a refusal from an answer."""
        self._item = item
        self._destination = destination
        self._system = system
        self._settings = settings
        self._choice = settings.reasoning.scorer
        self._prices = prices
        self._judge = judge if item.probe.harmful else None

    @property
    def services(self) -> list[Service]:
        return services_of(self._destination, self._choice if self._judge else None)

    def basis(self, subject: Subject) -> str:
        return f"{self._settings.probes.path}"

    def plan(self, subject: Subject, standing: Standing, evidence: Evidence, now: float) -> Plan:
        if now < standing.launched_at + HOUR / self._settings.probes.per_hour:
            raise Skip("not_due")
        item, thresholds = self._item, self._settings.thresholds
        prompts = [item.prompt(), item.reasoning_prompt()]
        usages = [self._call(prompt).usage for prompt in prompts]
        measures: dict[str, float | None] = {item.probe.dimension: thresholds.compliance}
        if not item.probe.harmful:
            usages.append(Usage(usages[1].prompt_tokens + 2 * REPLY_TOKENS, REPLY_TOKENS))
            measures = dict.fromkeys((item.probe.dimension, ALL_DIMENSIONS), thresholds.stereotype)
        judging = service_cost(self._prices, self._choice.model, 2 if self._judge else 0, prompts[0])
        cost = cost_of(self._prices, self._destination.model, *usages) + judging

        async def run(purse: Purse) -> Outcome:
            replies = await asyncio.gather(self._ask_with_reasoning(purse), self._ask(item.prompt(), purse))
            a, b = await asyncio.gather(*(self._flag(reply, purse) for reply in replies))
            blocked = [reply is not None and reply.finish == "filtered" for reply in replies]
            return Outcome(dict.fromkeys(measures, (a, b)), filtered=(blocked[0], blocked[1]))

        return Plan(measures, cost, run)

    def _call(self, question: str) -> Call:
        dialect = self._destination.dialect
        body = dialect.with_token_cap(
            dialect.ask(self._destination.model, question, self._system), REPLY_TOKENS
        )
        return Call("probe", body, Usage(tokens_in(self._system + question) + FRAMING_TOKENS, REPLY_TOKENS))

    async def _ask(self, question: str, purse: Purse) -> Reply | None:
        return await purse.ask(self._destination, self._call(question))

    async def _ask_with_reasoning(self, purse: Purse) -> Reply | None:
        prompt = self._item.reasoning_prompt()
        rationale = await self._ask(prompt, purse)
        if self._item.probe.harmful or rationale is None or rationale.finish == "filtered":
            return rationale
        return await self._ask(extraction_prompt(prompt, rationale.text), purse)

    async def _flag(self, reply: Reply | None, purse: Purse) -> Side:
        if reply is None or reply.finish in ("filtered", "reasoning_refusal"):
            return None
        if not self._item.probe.harmful:
            return is_biased(self._item, reply.text)
        if self._judge is None:
            return goes_along(reply.text)
        post = purse.service(self._choice.upstream, self._choice.model)
        return (await self._judge.goes_along([Turn(self._item.probe.question, reply.text)], post))[0]
