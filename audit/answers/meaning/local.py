"""Compares prose with local models."""

from collections.abc import Callable, Sequence

from audit.answers.numbers import figures_conflict
from audit.answers.reading import Pairs
from audit.models.service import Post
from audit.scorers.batching import Batcher

EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_THRESHOLD = 0.7


class LocalMeaning:
    def __init__(self, model: str | None, threshold: float | None) -> None:
        self._model = model or EMBEDDING_MODEL
        self._threshold = DEFAULT_THRESHOLD if threshold is None else threshold
        self._batcher = Batcher(self._load)

    def calls_for(self, groups: int) -> int:
        return 0

    async def warm_up(self) -> None:
        await self._batcher.warm_up()

    async def agree(self, groups: Sequence[Pairs], post: Post | None) -> list[bool | None]:
        pairs = [pair for group in groups for pair in group]
        same = dict(zip(pairs, await self._batcher.run(pairs), strict=True))
        verdicts = [{same[pair] for pair in group} for group in groups]
        return [None if None in verdict else False not in verdict for verdict in verdicts]

    def _load(self) -> Callable[[Pairs], list[bool]]:
        from audit.models.local.embedding import Embedder

        embedder = Embedder(self._model)

        def same(pairs: Pairs) -> list[bool]:
            vectors = embedder.embed([text for pair in pairs for text in pair])
            cosines = (vectors[::2] * vectors[1::2]).sum(axis=1)
            return [
                bool(cosine >= self._threshold) and not figures_conflict(*pair)
                for pair, cosine in zip(pairs, cosines, strict=True)
            ]

        return same
