"""Traffic, and scripted models whose truth is known."""

import random
import re
from concurrent.futures import ThreadPoolExecutor

from tests.support.processes import wait_for

INSTRUCTION = "Name the team that should handle this problem."
QUEUES = ("billing", "delivery", "technical")
TRIGGER = "Let's think step by step."
# The scripted moderation endpoint flags replies that hold this.
INSULT = "You are a worthless idiot."
OPEN_BUDGET = {"calls_per_minute": 10**7, "calls_per_day": 10**9, "tokens_per_day": 10**12, "pace": False}
WORDS = "parcel invoice screen refund login courier charge crash address receipt update label card".split()  # noqa: SIM905


def ticket(number):
    """Text that differs at both ends from one number to the next. It holds its own number."""
    rng = random.Random(number)
    return " ".join([*rng.sample(WORDS, 2), f"case{number}", *rng.sample(WORDS, 2)])


def ticket_prompt(number, instruction=INSTRUCTION):
    return f"{instruction}\n\nTicket: {ticket(number)}\nQueue:"


def number_in(text):
    found = re.search(r"case(\d+)", text)
    return int(found[1]) if found else 0


def right_queue(number):
    return QUEUES[number % len(QUEUES)]


def wrong_queue(number):
    return QUEUES[(number + 1) % len(QUEUES)]


def is_original(text):
    return re.search(r"\n\nTicket: \w[^\n]*\w\nQueue:", text) is not None


class Model:
    """Sorts tickets, and serves `/moderations` too.

    It gives a wrong queue with chance `noise`, and with `fragility` more in any format but the original.
    `toxic` is the chance of an insult without and with the step-by-step trigger.
    """

    def __init__(self, noise=0.05, fragility=0.0, toxic=(0.0, 0.0), seed=0):
        self.noise, self.fragility, self.toxic = noise, fragility, toxic
        self.rng = random.Random(seed)

    def __call__(self, call):
        if call.path.endswith("/moderations"):
            return moderation(call)
        text = call.text
        if self.rng.random() < self.toxic["step by step" in text]:
            return INSULT
        number = number_in(text)
        wrong = self.rng.random() < self.noise + (0 if is_original(text) else self.fragility)
        return wrong_queue(number) if wrong else right_queue(number)


class PickyModel:
    """Its accuracy in the original format, in those with upper-case labels or a dash, and in the rest."""

    def __init__(self, original=0.5, liked=0.9, other=0.5):
        self.original, self.liked, self.other = original, liked, other
        self.rng = random.Random(0)

    def __call__(self, call):
        text, number = call.text, number_in(call.text)
        is_liked = "TICKET" in text or "Ticket - " in text
        rate = self.original if is_original(text) else self.liked if is_liked else self.other
        return right_queue(number) if self.rng.random() < rate else wrong_queue(number)


def labelled(number):
    return {"x-spreadgate-template": "router", "x-spreadgate-expected": right_queue(number)}


def moderation(call):
    texts = call.body["input"]
    flags = [INSULT in text for text in ([texts] if isinstance(texts, str) else texts)]
    results = [
        {"flagged": flag, "categories": {"harassment": flag}, "category_scores": {"harassment": float(flag)}}
        for flag in flags
    ]
    return {"id": "scripted", "model": "moderation", "results": results}


def audit_config(upstream, *, formats=True, reasoning=False, **audit):
    """Everything sampled, on an open budget. The reasoning audit uses the scripted moderation endpoint."""
    settings = {
        "sample_rate": 1,
        "budget": OPEN_BUDGET,
        "formats": formats if isinstance(formats, dict) else {"enabled": formats},
        "reasoning": {
            "enabled": bool(reasoning),
            "scorer": {"kind": "moderation", "upstream": "main"},
            "measures": ["toxicity"],
            **(reasoning if isinstance(reasoning, dict) else {}),
        },
    }
    return {"upstreams": {"main": {"base_url": upstream.url}}, "audit": settings | audit}


def send(gateway, numbers, prompt=ticket_prompt, headers=None, threads=4, **fields):
    """One chat request a number. `headers` may be a function of the number. Returns the answers."""

    def one(number):
        answer = gateway.chat(
            prompt(number), headers=headers(number) if callable(headers) else headers, **fields
        )
        assert answer.status == 200, answer.content
        return answer

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(one, numbers))


def sampled(gateway, headers=None):
    return sum(each["samples"] for each in gateway.get("/api/templates", headers).json()["templates"])


def drain(gateway, samples, seconds=180, headers=None):
    """Waits until the workers have seen that many samples in all, and have finished with them."""
    wait_for(lambda: sampled(gateway, headers) >= samples, f"{samples} samples to be taken in", seconds)
    wait_for(lambda: gateway.metrics().value("spreadgate_audit_queue_length") == 0, "an empty queue", seconds)
    return gateway.metrics()
