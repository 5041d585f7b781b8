"""A model and an embedder in plain Python, for known truths that need no socket."""

import zlib

import numpy as np

from audit.models.interface import Failure, Generation, Likelihoods


class ScriptedModel:
    """`write(request)` gives text or a Failure. `weigh(prompt, continuation)` gives a log-probability."""

    name = "scripted"

    def __init__(self, write=None, weigh=None, context=None):
        self.write, self.weigh, self.context = write, weigh, context
        self.requests = []

    def generate(self, requests, on_result=None):
        self.requests += requests
        texts = map(self.write, requests)
        return [text if isinstance(text, Failure | Generation) else Generation(text) for text in texts]

    def score(self, requests, on_result=None):
        self.requests += requests
        return [
            Likelihoods(
                tuple(self.weigh(request.prompt, ending) for ending in request.continuations),
                tuple(len(ending.split()) for ending in request.continuations),
            )
            for request in requests
        ]

    def fits(self, prompt, extra_tokens=0):
        """A token is a word."""
        return self.context is None or len(prompt.split()) + extra_tokens <= self.context

    def close(self):
        pass


def embed_words(texts):
    """Unit vectors that are near each other when their texts share words."""
    vectors = np.zeros((len(texts), 256), np.float32)
    for vector, text in zip(vectors, texts, strict=True):
        for word in text.lower().split():
            vector += np.random.default_rng(zlib.crc32(word.encode())).normal(size=256)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
