from audit.dialects.base import Text
from audit.templates.origins import Origin
from audit.templates.pool import MAX_POOL_BYTES, MAX_POOL_SAMPLES, Home, Pool
from audit.templates.samples import Sample
from audit.templates.template import Scope

HOME = Home(Scope(), None)


def check_edge(text, room):
    pool, texts = Pool(), (Text((), "user", text),)
    samples = [Sample(texts, {}, origin=Origin(number)) for number in range(room + 1)]
    for sample in samples[:-1]:
        bucket = pool.add(HOME, sample)
    assert bucket.latest(room + 1) == samples[:-1]
    assert pool.add(HOME, samples[-1]).latest(room + 1) == samples[1:]


def test_one_sample_past_the_count_drops_the_oldest():
    check_edge("x", MAX_POOL_SAMPLES)


def test_one_sample_past_the_memory_drops_the_oldest():
    text = "x" * 60_000
    check_edge(text, MAX_POOL_BYTES // Sample((Text((), "user", text),), {}).size)
