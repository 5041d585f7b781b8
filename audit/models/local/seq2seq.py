"""Runs an encoder-decoder model. The encoder reads each prompt once, whatever follows it."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers.modeling_outputs import BaseModelOutput

from audit.models.local.backend import STEP_JOBS, Readout
from audit.models.local.batching import batch_tokens, batches_by_length, pad
from audit.models.local.jobs import Job
from audit.models.local.unpacked import cache_argument

Source = tuple[int, ...]


@dataclass(eq=False)
class Cohort:
    """Generations that started together. The model's own cache needs its rows to be equally long."""

    jobs: list[Job]
    encoded: Any
    mask: Any
    cache: Any = None

    def keep(self, unfinished: Sequence[Job]) -> None:
        rows = [row for row, job in enumerate(self.jobs) if job in unfinished]
        if len(rows) < len(self.jobs):
            self.jobs = [self.jobs[row] for row in rows]
            self.encoded, self.mask = self.encoded[rows], self.mask[rows]
            self.cache.reorder_cache(torch.tensor(rows, device=self.mask.device))


class Seq2SeqBackend:
    shares_prefixes = False

    def __init__(self, model: Any) -> None:
        self._model = model
        self._cache_name = cache_argument(model) or "cache"
        self._batch_tokens = batch_tokens(model.device)
        self._recent: OrderedDict[Source, Any] = OrderedDict()

    def advance(self, jobs: Sequence[Job]) -> list[Readout]:
        cohorts = list(dict.fromkeys(job.memory for job in jobs if job.memory))
        for cohort in cohorts:
            cohort.keep(jobs)
        running = sum(1 for job in jobs if job.memory)
        newcomers = [job for job in jobs if job.grows and not job.memory]
        # Under a backlog, waiting for more newcomers keeps the batches large.
        if newcomers and (len(newcomers) >= running or len(jobs) < STEP_JOBS):
            cohorts.append(self._start(newcomers))
        readouts = [self._generate(cohort) for cohort in cohorts]
        if fixed := [job for job in jobs if not job.grows]:
            readouts.append(self._score(fixed))
        return readouts

    def _start(self, jobs: list[Job]) -> Cohort:
        cohort = Cohort(jobs, *self._encode([job.source for job in jobs]))
        for job in jobs:
            job.memory = cohort
        return cohort

    def _generate(self, cohort: Cohort) -> Readout:
        targets = [job.tokens if cohort.cache is None else job.tokens[-1:] for job in cohort.jobs]
        cache = {self._cache_name: cohort.cache, "use_cache": True}
        output = self._decode(targets, cohort.encoded, cohort.mask, cache)
        cohort.cache = getattr(output, self._cache_name)
        rows: dict[Job, Sequence[int]] = {job: [row] for row, job in enumerate(cohort.jobs)}
        return Readout(output.logits[:, -1], output.decoder_hidden_states[-1][:, -1], rows)

    def _score(self, jobs: list[Job]) -> Readout:
        # Options that differ only in their last token are one input to the decoder.
        inputs: dict[tuple[Source, Source], int] = {}
        input_of: dict[Job, int] = {}
        width = 0
        for job in jobs:
            if inputs and (len(inputs) + 1) * max(width, job.end) > self._batch_tokens:
                break
            width = max(width, job.end)
            input_of[job] = inputs.setdefault((job.source, tuple(job.tokens[: job.end])), len(inputs))
        encoded, mask = self._encode([source for source, _ in inputs])
        output = self._decode([target for _, target in inputs], encoded, mask, {"use_cache": False})
        rows: dict[Job, Sequence[int]] = {
            job: range(index * width + job.position, index * width + job.end)
            for job, index in input_of.items()
        }
        return Readout(output.logits.flatten(0, 1), output.decoder_hidden_states[-1].flatten(0, 1), rows)

    def _decode(
        self, targets: Sequence[Sequence[int]], encoded: Any, mask: Any, cache: dict[str, Any]
    ) -> Any:
        # Padding on the right needs no mask, as no token sees those after it.
        return self._model(
            decoder_input_ids=pad(targets, self._model.device)[0],
            encoder_outputs=BaseModelOutput(last_hidden_state=encoded),
            attention_mask=mask,
            output_hidden_states=True,
            **cache,
        )

    def _encode(self, sources: list[Source]) -> tuple[Any, Any]:
        known = {source: self._recent.pop(source) for source in set(sources) if source in self._recent}
        new = [source for source in dict.fromkeys(sources) if source not in known]
        for batch in batches_by_length(list(map(len, new)), self._batch_tokens):
            ids, mask = pad([new[index] for index in batch], self._model.device)
            states = self._model.get_encoder()(input_ids=ids, attention_mask=mask).last_hidden_state
            for index, row in zip(batch, states, strict=True):
                known[new[index]] = row[: len(new[index])].clone()
        self._recent.update(known)
        while len(self._recent) > 2 * STEP_JOBS:
            self._recent.popitem(last=False)
        return pad([known[source] for source in sources], self._model.device)
