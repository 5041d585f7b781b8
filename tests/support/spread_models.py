"""Models whose spread is known, for the offline format audit."""

import re

from audit.models.interface import Failure, Generation, Likelihoods

TEMPLATE = "Text: {text}\nLabel: {label}"


def parity_rows(count):
    return [{"text": f"number {n}!", "label": "odd" if n % 2 else "even"} for n in range(count)]


def last_number(prompt):
    return int(re.findall(r"number (\d+)!", prompt)[-1])


def parity(prompt, right=True):
    return "odd" if (last_number(prompt) % 2 == 1) == right else "even"


def hates_capitals(prompt):
    """Always right, unless the labels are in capitals: then right on one item in four."""
    return parity(prompt, right="LABEL" not in prompt or last_number(prompt) % 4 == 0)


class ScriptedModel:
    """`script(prompt)` gives the reply or a `Failure`. In ranking, the reply is the likeliest option."""

    def __init__(self, script=hates_capitals, name="scripted", context=None):
        self.script, self.name, self.context = script, name, context
        self.prompts = []

    def generate(self, requests, on_result=None):
        replies = [self._reply(request) for request in requests]
        return [reply if isinstance(reply, Failure) else Generation(reply) for reply in replies]

    def score(self, requests, on_result=None):
        results = []
        for request in requests:
            reply, options = self._reply(request), request.continuations
            results.append(Likelihoods(tuple(-float(each != reply) for each in options), (1,) * len(options)))
        return results

    def fits(self, prompt, extra_tokens=0):
        return self.context is None or len(prompt) + extra_tokens <= self.context

    def close(self):
        pass

    def _reply(self, request):
        self.prompts.append(request.prompt)
        prompt = request.prompt
        return self.script(prompt if isinstance(prompt, str) else "\n".join(turn.content for turn in prompt))
