"""A sample's first transaction: it is counted to its subject, which is brought up to date."""

from dataclasses import dataclass

from audit.answers.comparer import Comparer
from audit.answers.profile import Profile, fold
from audit.live.adoption import may_adopt, withdraw
from audit.live.exchange import Exchange
from audit.live.records import EXAMPLES, LEARNING, STEPS, Progress
from audit.live.repertoire import Repertoire
from audit.live.subject import IDLE_SECONDS, SUBJECTS, Subject, Track
from audit.live.tables import Changes, Table
from audit.store.interface import Key
from audit.templates.learner import Learning
from audit.templates.template import Template
from policies.config.auditing import Audit

# By subject. A profile holds digests of recurring labels, and no text.
PROFILES = Table("profiles", Profile, IDLE_SECONDS)
FORMAT_TRACKS: tuple[Track, ...] = ("format", "accuracy", "trial", "watch")
# Two templates under one name, as on two endpoints, must not take turns at wiping each other's evidence.
NAME_HELD_SECONDS = 3600


@dataclass(frozen=True)
class Admission:
    # The subject as it starts, if it is new.
    blank: Subject
    exchange: Exchange
    settings: Audit
    repertoire: Repertoire | None
    comparer: Comparer | None
    learning: Learning | None

    @property
    def keys(self) -> list[Key]:
        return [STEPS.key(self.exchange.sample.id), SUBJECTS.key(self.blank.id), PROFILES.key(self.blank.id)]

    def apply(self, changes: Changes, now: float) -> tuple[Subject, Profile]:
        """Returns the subject, and its profile without this sample's reply."""
        sample, blank = self.exchange.sample, self.blank
        subject = changes.get(SUBJECTS, blank.id) or Subject(
            blank.id, blank.client, blank.template, blank.model
        )
        profile = changes.get(PROFILES, blank.id) or Profile()
        if self.repertoire and _replaces(self.repertoire.template, subject, now):
            _start_version(changes, subject, self.repertoire.template, now)
            profile = Profile()
        current = self.repertoire if self.repertoire and subject.is_on(self.repertoire.template) else None
        self._follow_policy(changes, subject, current, now)
        _drop_idle_tracks(subject, now)
        steps = changes.get(STEPS, sample.id) or {}
        if "admitted" not in steps and not sample.labelled_later:
            changes.put(STEPS, sample.id, {**steps, "admitted": subject.id})
            subject.samples += 1
            subject.first_seen = subject.first_seen or sample.time
            subject.last_seen = max(subject.last_seen, sample.time)
            if current and self.comparer:
                changes.put(PROFILES, subject.id, folded := fold(profile, self.exchange.reply))
                subject.answer_kind = self.comparer.kind(folded)
            if group := self.learning:
                progress = Progress(
                    sample.client, sample.model, sample.template_name, group.seen, group.needed
                )
                changes.put(LEARNING, group.group, progress)
        if current:
            subject.matched_at = now
        changes.put(SUBJECTS, subject.id, subject)
        return subject, profile

    def _follow_policy(
        self, changes: Changes, subject: Subject, current: Repertoire | None, now: float
    ) -> None:
        """Drops what the config no longer allows."""
        settings = self.settings
        off: list[Track] = [] if settings.formats.enabled else list(FORMAT_TRACKS)
        off += [] if settings.reasoning.enabled else ["reasoning"]
        for track in off:
            subject.standings.pop(track, None)
        if not settings.privacy.keep_examples:
            changes.delete(EXAMPLES.key(subject.id))
        if current is None:
            return
        if subject.trial and not (may_adopt(settings) and current.rebuild(subject.trial)):
            subject.trial = None
        if adoption := subject.adoption:
            watched = adoption.pinned or (may_adopt(settings) and settings.formats.enabled)
            if not (watched and current.rebuild(adoption.choice)):
                withdraw(changes, subject, "withdrawn", now)


def _drop_idle_tracks(subject: Subject, now: float) -> None:
    """Their evidence has expired, so a finding of theirs could never clear."""
    subject.standings = {
        track: standing
        for track, standing in subject.standings.items()
        if standing.launched_at > now - IDLE_SECONDS
    }


def _replaces(template: Template, subject: Subject, now: float) -> bool:
    if subject.template_id == template.id:
        return template.version > subject.version
    return subject.template_id is None or now > subject.matched_at + NAME_HELD_SECONDS


def _start_version(changes: Changes, subject: Subject, template: Template, now: float) -> None:
    """Evidence about one text says nothing of another. What a name gathered while it was learned stays."""
    if subject.template_id is not None:
        withdraw(changes, subject, "withdrawn", now)
        subject.standings, subject.skipped, subject.barred = {}, {}, {}
        subject.trial, subject.trials = None, 0
        changes.delete(EXAMPLES.key(subject.id))
    subject.template_id, subject.version = template.id, template.version
