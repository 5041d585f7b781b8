"""A format's trial on fresh labelled requests, and the watch on it once it has passed."""

from functools import partial

from audit.formats.format import ORIGINAL, Format
from audit.live.adoption import adopt, applied_format, bar, withdraw
from audit.live.audits.variants import VariantAudit, Variants
from audit.live.evidence import Evidence
from audit.live.exchange import Call, Skip
from audit.live.observation import Outcome, Plan
from audit.live.purse import Purse
from audit.live.repertoire import choice_of
from audit.live.subject import Action, Adoption, Standing, Subject
from audit.live.tables import Changes
from audit.stats.adoption import MAX_TRIAL_PAIRS, judge_trial, should_roll_back, trial_odds
from audit.stats.ring import read_tally


class _AgainstLive(VariantAudit):
    """One call a pair: the live answer is the other side."""

    label = "adoption"

    def __init__(self, variants: Variants, expected: str, chosen: Format) -> None:
        super().__init__(variants)
        self._expected = expected
        self._chosen = chosen

    def _plan(self, shadowed: Format, live_first: bool) -> Plan:
        call = self.variants.call(shadowed)
        return Plan({self.track: None}, self.cost([call]), partial(self._run, call, live_first))

    async def _run(self, call: Call, live_first: bool, purse: Purse) -> Outcome:
        live, shadow = await self.check_answers(purse, [call], self._expected)
        return Outcome({self.track: (live, shadow) if live_first else (shadow, live)})


class Trial(_AgainstLive):
    """Starts from no counts: the requests that chose the format do not vouch for it."""

    track = "trial"

    def basis(self, subject: Subject) -> str:
        if subject.trial is None or subject.trial.id != self._chosen.id:
            raise Skip("format_changing")
        return f"{super().basis(subject)}/{subject.trials}"

    def plan(self, subject: Subject, standing: Standing, evidence: Evidence, now: float) -> Plan:
        return self._plan(self._chosen, live_first=False)

    def conclude(self, subject: Subject, evidence: Evidence, changes: Changes, now: float) -> None:
        settings, choice = self.variants.settings, choice_of(self._chosen)
        ring = evidence.ring(self.track)
        tally = ring.total()
        # Past its limit the ring forgets, and a test on a sliding window would pass in the end.
        is_over = ring.launched > MAX_TRIAL_PAIRS
        verdict = "give_up" if is_over else judge_trial(tally, subject.trials, settings.adopt_margin)
        if verdict == "adopt":
            adoption = Adoption(choice, now, read_tally(tally, trial_odds(subject.trials)))
            action: Action = "adopted" if applied_format(adoption, settings) else "suggested"
            adopt(changes, subject, adoption, self._chosen, action)
        elif verdict == "give_up":
            bar(subject, choice, now)
            subject.trial = None
            del subject.standings[self.track]


class Watch(_AgainstLive):
    """The original's accuracy minus the chosen format's, whichever of them is live."""

    track = "watch"

    def basis(self, subject: Subject) -> str:
        if subject.adoption is None or subject.adoption.choice.id != self._chosen.id:
            raise Skip("format_changing")
        return f"{super().basis(subject)}/{self._chosen.id}"

    def plan(self, subject: Subject, standing: Standing, evidence: Evidence, now: float) -> Plan:
        if self.variants.live.id == ORIGINAL:
            return self._plan(self._chosen, live_first=True)
        return self._plan(self.variants.repertoire.original, live_first=False)

    def conclude(self, subject: Subject, evidence: Evidence, changes: Changes, now: float) -> None:
        adoption = subject.adoption
        if adoption and not adoption.pinned and should_roll_back(evidence.ring(self.track)):
            bar(subject, adoption.choice, now)
            withdraw(
                changes, subject, "withdrawn" if self.variants.live.id == ORIGINAL else "rolled_back", now
            )
