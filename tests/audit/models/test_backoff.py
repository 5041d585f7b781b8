import pytest

from audit.models.backoff import LONGEST_WAIT_SECONDS, backoff_seconds, is_retryable, retry_after


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({}, None),
        ({"retry-after": "30"}, 30),
        ({"retry-after": "30", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "Thu, 01 Jan 1970 00:02:00 GMT"}, 20),
        ({"retry-after": "Thu, 01 Jan 1970 00:00:00 GMT"}, 0),
        ({"x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "6m0.5s"}, 360.5),
        ({"x-ratelimit-remaining-requests": "0", "x-ratelimit-reset-requests": "120ms"}, 0.12),
        ({"x-ratelimit-remaining-tokens": "9", "x-ratelimit-reset-tokens": "6m0s"}, None),
        *(
            ({"retry-after": nonsense}, None)
            for nonsense in ("soon", "-1", "nan", "inf", "1 Jan 99999999999 0:0")
        ),
    ],
)
def test_retry_after(headers, seconds):
    assert retry_after(headers, now=100) == seconds


def test_backoff_doubles_up_to_a_ceiling():
    assert [backoff_seconds(attempt, 0) for attempt in (0, 1, 2, 10**6)] == [0.5, 1, 2, LONGEST_WAIT_SECONDS]
    assert backoff_seconds(1, 1) == 0.75


def test_what_is_retried():
    assert [status for status in (400, 404, 408, 429, 500, 501, 529) if is_retryable(status, {})] == [
        408,
        429,
        500,
        529,
    ]
    assert not is_retryable(500, {"x-should-retry": "false"})
