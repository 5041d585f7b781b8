"""The two transactions of an observation: its launch and its finish. Each counts once, however often sent."""

import secrets
from collections.abc import Mapping
from typing import NamedTuple

from audit.dialects.base import Unreadable
from audit.live.accounts import Budgets
from audit.live.evidence import EVIDENCE, Evidence, History, evidence_name, evidence_of
from audit.live.examples import keep_example
from audit.live.exchange import Skip
from audit.live.observation import Audit, Outcome, Plan
from audit.live.records import EXAMPLES, PAUSES, STEPS
from audit.live.subject import SUBJECTS, TOO_NOISY, Standing, Subject
from audit.live.tables import Changes
from audit.stats.ring import BUCKET_SIZE, BUCKETS
from audit.store.interface import Key
from policies.budget import Denial, Reservation, reserve, settle
from policies.config.root import Config
from policies.cost import Cost, price_of
from policies.ledger import PER_MINUTE
from policies.matching import Policy

DONE = "done"
# Observations in a row that taught nothing, after which a track rests instead of spending.
FAILURES_BEFORE_REST = 20
REST_SECONDS = 600
FORBIDDEN_REST_SECONDS = 60
# With a full window and no finding, more calls would tell little.
SETTLED_OBSERVATIONS = BUCKETS * BUCKET_SIZE


class Launch(NamedTuple):
    plan: Plan
    token: str
    buckets: Mapping[str, int]
    reservation: Reservation
    settled: bool
    # The upstreams whose last word was a refusal.
    doubted: tuple[str, ...]


class Passed(NamedTuple):
    """No launch. `reason` is None when another delivery of the job has made it."""

    reason: str | None
    retry_seconds: float | None = None


class Ending(NamedTuple):
    # None if no call reached a model.
    outcome: Outcome | None
    spent: Cost
    # What was reserved after the launch.
    extra: Cost
    # The key may not use a model that the track needs.
    forbidden: bool


class Ticket:
    def __init__(self, config: Config, policy: Policy, audit: Audit, subject_id: str, sample_id: str) -> None:
        self.audit = audit
        self.budgets = Budgets(config, policy)
        self.lane = evidence_name(subject_id, audit.track)
        self.upstreams = list(dict.fromkeys(service.upstream for service in audit.services))
        self._prices = config.prices
        self._privacy = policy.audit.privacy
        self._subject_id = subject_id
        self._sample_id = sample_id

    @property
    def keys(self) -> list[Key]:
        return [
            STEPS.key(self._sample_id),
            SUBJECTS.key(self._subject_id),
            EVIDENCE.key(self.lane),
            *([EXAMPLES.key(self._subject_id)] if self._privacy.keep_examples else []),
            *self.budgets.keys,
            *map(PAUSES.key, self.upstreams),
        ]

    def launch(self, changes: Changes, now: float) -> Launch | Passed:
        steps = changes.get(STEPS, self._sample_id) or {}
        subject = changes.get(SUBJECTS, self._subject_id)
        if subject is None or self.audit.track in steps:
            return Passed(None)
        result: Launch | Passed
        try:
            result = self._launch(changes, subject, now)
        except Unreadable as skip:
            result = Passed(skip.reason)
        if isinstance(result, Launch):
            subject.skipped.pop(self.audit.track, None)
            changes.put(STEPS, self._sample_id, {**steps, self.audit.track: "launched"})
        elif result.reason:
            subject.skipped[self.audit.track] = result.reason
        changes.put(SUBJECTS, subject.id, subject)
        return result

    def _launch(self, changes: Changes, subject: Subject, now: float) -> Launch | Passed:
        standing, evidence = self._track(changes, subject, now)
        plan = self.audit.plan(subject, standing, evidence, now)
        models = [service.model for service in self.audit.services if service.model is not None]
        if self.budgets.count_money and not all(price_of(self._prices, model) for model in models):
            raise Skip("no_price")
        pauses = {name: pause for name in self.upstreams if (pause := changes.get(PAUSES, name))}
        for pause in pauses.values():
            if pause.until > now:
                return Passed(
                    f"upstream_{pause.reason}", pause.until - now if pause.reason == "strain" else None
                )
        accounts = self.budgets.load(changes)
        settled = _is_settled(standing, plan)
        reservation = reserve(accounts, self.lane, plan.cost, now, settled)
        self.budgets.save(changes, accounts)
        if isinstance(reservation, Denial):
            return _denied(reservation, settled)
        buckets = {measure: evidence.ring(measure).launch() for measure in plan.measures}
        standing.launched_at = now
        subject.standings[self.audit.track] = standing
        changes.put(EVIDENCE, self.lane, evidence)
        doubted = tuple(name for name, pause in pauses.items() if pause.reason == "refused")
        return Launch(plan, standing.token, buckets, reservation, settled, doubted)

    def _track(self, changes: Changes, subject: Subject, now: float) -> tuple[Standing, Evidence]:
        basis = self.audit.basis(subject)
        standing = subject.standings.get(self.audit.track)
        evidence = evidence_of(standing, changes.get(EVIDENCE, self.lane))
        if standing and evidence and standing.basis == basis:
            if standing.resting_until > now:
                raise Skip(standing.resting_reason)
            # After resting for noise, the old counts would only send it back to rest.
            if standing.resting_reason != TOO_NOISY:
                standing.resting_reason = ""
                return standing, evidence
        subject.standings.pop(self.audit.track, None)
        token = secrets.token_hex(6)
        return Standing(token, basis), Evidence(token)

    def top_up(self, changes: Changes, launch: Launch, cost: Cost, now: float) -> bool:
        accounts = self.budgets.load(changes)
        reservation = reserve(accounts, self.lane, cost, now, launch.settled)
        self.budgets.save(changes, accounts)
        return isinstance(reservation, Reservation)

    def finish(self, changes: Changes, launch: Launch, ending: Ending, now: float) -> None:
        outcome, spent, extra, forbidden = ending
        steps = changes.get(STEPS, self._sample_id) or {}
        if steps.get(self.audit.track) == DONE:
            return
        changes.put(STEPS, self._sample_id, {**steps, self.audit.track: DONE})
        accounts = self.budgets.load(changes)
        settle(accounts, launch.reservation, spent - extra, now)
        self.budgets.save(changes, accounts)
        for name in launch.doubted:
            if outcome and (pause := changes.get(PAUSES, name)) and pause.until <= now:
                changes.delete(PAUSES.key(name))
        subject = changes.get(SUBJECTS, self._subject_id)
        if subject is None:
            return
        subject.spent += spent
        standing = subject.standings.get(self.audit.track)
        evidence = evidence_of(standing, changes.get(EVIDENCE, self.lane))
        if standing and evidence and standing.token == launch.token:
            if forbidden and standing.resting_until <= now:
                standing.resting_until, standing.resting_reason = now + FORBIDDEN_REST_SECONDS, "forbidden"
            if outcome is None:
                for measure, bucket in launch.buckets.items():
                    evidence.ring(measure).cancel(bucket)
            else:
                _record(standing, evidence, launch, outcome, now)
                self.audit.conclude(subject, evidence, changes, now)
                keep_example(changes, subject.id, outcome.example, self._privacy)
            changes.put(EVIDENCE, self.lane, evidence)
        changes.put(SUBJECTS, subject.id, subject)


def _denied(denial: Denial, settled: bool) -> Passed:
    """A track that has had its share does not wait: that would keep the sample from the tracks after it."""
    is_share = denial.reason == "share"
    if settled:
        return Passed("settled" if is_share else "budget")
    return Passed("budget", None if is_share and denial.limit != PER_MINUTE else denial.retry_seconds)


def _is_settled(standing: Standing, plan: Plan) -> bool:
    judged = [measure for measure, threshold in plan.measures.items() if threshold is not None]
    firing = [measure in standing.readings and standing.readings[measure].firing for measure in judged]
    return bool(judged) and (all(firing) or standing.observations >= SETTLED_OBSERVATIONS)


def _record(standing: Standing, evidence: Evidence, launch: Launch, outcome: Outcome, now: float) -> None:
    for measure, threshold in launch.plan.measures.items():
        ring = evidence.ring(measure)
        a, b = outcome.sides.get(measure, (None, None))
        ring.finish(launch.buckets[measure], a, b, outcome.arms.get(measure))
        if threshold is not None:
            ring.update_firing(threshold)
        reading = ring.reading()
        if reading is None:
            standing.readings.pop(measure, None)
            continue
        standing.readings[measure] = reading
        if threshold is not None and None not in (a, b):
            evidence.histories.setdefault(measure, History()).add(reading, now)
    standing.filtered = (
        standing.filtered[0] + outcome.filtered[0],
        standing.filtered[1] + outcome.filtered[1],
    )
    if outcome.complete:
        standing.observations += 1
        standing.observed_at = now
        standing.failures_in_a_row = 0
    elif not any(outcome.filtered):
        standing.failures_in_a_row += 1
        if standing.failures_in_a_row >= FAILURES_BEFORE_REST:
            standing.resting_until, standing.resting_reason = now + REST_SECONDS, outcome.problem
