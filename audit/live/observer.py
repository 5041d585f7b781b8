"""Runs one observation: waits for a place and its budget, launches it, makes its calls, records it."""

import asyncio
import logging
import time
from contextlib import AsyncExitStack, suppress

from audit.dialects.base import Usage
from audit.live.lanes import Lanes
from audit.live.purse import Purse
from audit.live.reasons import refusal_advice
from audit.live.records import PAUSES, Pause, pause_upstream
from audit.live.shadow import ShadowClient
from audit.live.tables import Changes, update
from audit.live.ticket import Ending, Launch, Passed, Ticket
from audit.live.totals import Totals, count
from audit.store.interface import Store, StoreUnavailable
from policies.config.root import Config
from policies.cost import Cost

log = logging.getLogger(__name__)

# How long a paid result is held on to while the store is away.
FINISH_RETRIES = 60
# Real usage frees what was reserved, so the budget is asked again sooner than it says.
RECHECK_SECONDS = 2.0


class Observer:
    def __init__(self, config: Config, store: Store, client: ShadowClient) -> None:
        self.config = config
        self.store = store
        self.client = client
        self.lanes = Lanes(config.worker)
        # Calls and tokens that have not been added to the store's counters yet.
        self.totals = Totals()
        self.refusals_told: set[str] = set()

    async def observe(self, ticket: Ticket, wait_until: float = 0, size: int = 0) -> str | None:
        """Returns why there was no observation, if there was none."""
        if not all(map(self.client.reaches, ticket.upstreams)):
            return "unknown_upstream"
        # A slow model's backlog must not hold up other templates' samples for longer than that.
        if 0 < wait_until < time.time() and self.lanes.is_full(ticket.lane):
            return "backlog"
        async with AsyncExitStack() as place:
            launch = await self._launch(ticket, place)
            if _may_wait(launch, wait_until) and self.lanes.has_room(ticket.lane, size):
                async with self.lanes.first_in_line(ticket.lane, size):
                    launch = await self._launch(ticket, place)
                    while _may_wait(launch, wait_until):
                        await asyncio.sleep(min(_retry_seconds(launch) or 0, RECHECK_SECONDS) + 0.01)
                        launch = await self._launch(ticket, place)
            if isinstance(launch, Passed):
                return launch.reason
            ending = await self._call(ticket, launch)
        # The place is free again, so the next launch is committed together with this finish, right after it.
        await self._finish(ticket, launch, ending)
        return None

    async def _launch(self, ticket: Ticket, place: AsyncExitStack) -> Launch | Passed:
        """After a launch, `place` holds one in the lane."""
        await place.enter_async_context(self.lanes.place(ticket.lane))
        launch = await update(self.store, ticket.keys, lambda changes: ticket.launch(changes, time.time()))
        if isinstance(launch, Passed):
            await place.aclose()
        return launch

    async def _call(self, ticket: Ticket, launch: Launch) -> Ending:
        sponsor = _Sponsor(self, ticket, launch)
        purse = Purse(self.client, sponsor, self.config.prices, launch.plan.cost)
        outcome = await launch.plan.run(purse)
        return Ending(outcome if purse.reached_a_model else None, purse.spent, sponsor.extra, purse.forbidden)

    async def _finish(self, ticket: Ticket, launch: Launch, ending: Ending) -> None:
        def finish(changes: Changes) -> None:
            ticket.finish(changes, launch, ending, time.time())

        for _ in range(FINISH_RETRIES):
            with suppress(StoreUnavailable):
                return await update(self.store, ticket.keys, finish)
            await asyncio.sleep(1)
        return await update(self.store, ticket.keys, finish)


def _retry_seconds(launch: Launch | Passed) -> float | None:
    return launch.retry_seconds if isinstance(launch, Passed) else None


def _may_wait(launch: Launch | Passed, until: float) -> bool:
    seconds = _retry_seconds(launch)
    return seconds is not None and time.time() + seconds <= until


class _Sponsor:
    """Stands between one observation's purse and the store."""

    def __init__(self, observer: Observer, ticket: Ticket, launch: Launch) -> None:
        self._observer = observer
        self._ticket = ticket
        self._launch = launch
        self.extra = Cost()

    async def top_up(self, cost: Cost) -> bool:
        ticket = self._ticket
        with suppress(StoreUnavailable):
            if await update(
                self._observer.store,
                ticket.budgets.keys,
                lambda changes: ticket.top_up(changes, self._launch, cost, time.time()),
            ):
                self.extra += cost
                return True
        return False

    async def pause(self, upstream: str, pause: Pause) -> None:
        if pause.reason == "refused" and upstream not in self._observer.refusals_told:
            self._observer.refusals_told.add(upstream)
            log.warning(refusal_advice(upstream))
        with suppress(StoreUnavailable):
            await update(
                self._observer.store,
                [PAUSES.key(upstream)],
                lambda changes: pause_upstream(changes, upstream, pause, time.time()),
            )

    def count(self, model: str, outcome: str, usage: Usage | None) -> None:
        totals, audit = self._observer.totals, self._ticket.audit.label
        count(totals.calls, (model, audit, outcome))
        if usage:
            count(totals.tokens, (model, audit, "prompt"), usage.prompt_tokens)
            count(totals.tokens, (model, audit, "completion"), usage.completion_tokens)
