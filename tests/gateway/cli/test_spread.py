"""`spread`, `compare` and `report` as processes, against an endpoint on a real socket."""

import asyncio
import json
import re
import signal
import subprocess

import pytest
from aiohttp import web

from tests.support.processes import COMMAND, run_cli, wait_for
from tests.support.spread_models import TEMPLATE, hates_capitals, parity, parity_rows
from tests.support.upstream import ScriptedUpstream

SIZE = ("--formats", "12", "--budget", "400")


@pytest.fixture
def files(tmp_path):
    rows = "".join(f"{row['text']};{row['label']}\r\n" for row in parity_rows(100))
    (tmp_path / "data.csv").write_text(
        f"Parity export\r\n\r\nText;Label\r\n{rows};\r\n", "utf-8-sig", newline=""
    )
    (tmp_path / "template.txt").write_text(TEMPLATE + "\n")
    return "data.csv", "--template", "template.txt"


@pytest.fixture
def spread(files, tmp_path, upstream):
    upstream.script = lambda call: hates_capitals(call.text)
    command = ("spread", *files, "--model", "m", "--base-url", upstream.url, *SIZE)
    return lambda *flags: run_cli(*command, *flags, cwd=tmp_path)


def test_a_run_its_gate_and_its_report(spread, upstream, tmp_path):
    done = spread("--json", "--out", "run.json", "--fail-above", "0.95")
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert 0.3 < result["spread"]["lower"] < result["spread"]["estimate"] < result["spread"]["upper"]
    assert (result["original"]["template"], result["best"]["score"]) == (TEMPLATE, 1)
    assert (
        result["calls"]
        == len(upstream.calls)
        <= int(re.search(r"At most (\d+) calls", done.stderr)[1])
        <= 400
    )
    assert {(call.body["temperature"], call.body["max_tokens"]) for call in upstream.calls} == {(0, 10)}

    again = spread("--fail-above", "0.1")
    assert (again.returncode, len(upstream.calls)) == (1, result["calls"])
    assert "Text:·{text}↵Label:·{label}" in again.stdout
    assert "above --fail-above 0.1" in again.stderr

    assert run_cli("report", "run.json", cwd=tmp_path).returncode == 0
    assert "Answers that flipped" in (tmp_path / "run.html").read_text()


def test_a_dry_run_states_the_cost_and_spends_nothing(spread, upstream):
    assert 300 < json.loads(spread("--dry-run", "--json").stdout)["calls"] <= 400
    assert not upstream.calls


def test_a_stopped_run_resumes_without_paying_twice(spread, files, upstream, tmp_path):
    async def stalls(call):
        if len(upstream.calls) > 100:
            await asyncio.Event().wait()
        return hates_capitals(call.text)

    upstream.script = stalls
    command = [
        *COMMAND,
        "spread",
        *files,
        "--model",
        "m",
        "--base-url",
        upstream.url,
        *SIZE,
        "--concurrency",
        "1",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: len(upstream.calls) > 100)
        process.send_signal(signal.SIGINT)
    upstream.script = lambda call: hates_capitals(call.text)
    result = json.loads(spread("--json").stdout)
    assert (result["reused"], result["calls"]) == (100, result["evaluations"] - 100)


def echo(call):
    """Word by word. The last word is likely when it is what the model would say."""
    text = call.text
    starts = [0, *(match.start() for match in re.finditer(r"(odd|even)$", text))]
    tokens = [text[: starts[1]], text[starts[1] :]]
    logprob = -0.1 if tokens[1] == hates_capitals(text) else -3.0
    logprobs = {"tokens": tokens, "token_logprobs": [None, logprob], "text_offset": starts}
    return {"choices": [{"text": text, "logprobs": logprobs, "finish_reason": "length"}]}


def test_ranking_through_echo_pays_for_each_option(spread, upstream):
    upstream.script = echo
    result = json.loads(spread("--json", "--scoring", "ranking").stdout)
    assert result["spread"]["lower"] > 0
    assert result["calls"] == 2 * result["evaluations"] == len(upstream.calls) <= 400


def test_an_endpoint_without_log_probabilities_is_found_out_at_once(spread, upstream):
    done = spread("--scoring", "ranking")
    assert (done.returncode, len(upstream.calls)) == (2, 1)
    assert "echo and logprobs" in done.stderr


def test_many_failed_calls_are_reported_and_fail_the_gate(spread, upstream):
    refusal = {"error": {"message": "no threes"}}
    upstream.script = lambda call: (
        web.json_response(refusal, status=400) if "3" in call.text else parity(call.text)
    )
    done = spread("--json", "--fail-above", "0.5")
    result = json.loads(done.stdout)
    assert (done.returncode, result["worst"]["score"]) == (1, 1)
    assert f"{result['failed']} of {result['evaluations']} evaluations failed" in done.stderr


def test_compare_sends_a_key_only_to_its_own_endpoint(files, upstream, tmp_path):
    upstream.script = lambda call: hates_capitals(call.text)
    with ScriptedUpstream(lambda call: "odd") as second:
        flags = (
            "--base-url",
            upstream.url,
            "--api-key-env",
            "KEY",
            "--second-base-url",
            second.url,
            "--no-cache",
        )
        command = (
            "compare",
            *files,
            "--model",
            "a",
            "--model",
            "[b]",
            *flags,
            "--formats",
            "8",
            "--budget",
            "500",
        )
        done = run_cli(*command, "--out", "run.json", cwd=tmp_path, env={"KEY": "sk-first"})
        assert "a does better than [b]" in done.stdout, done.stderr
        assert re.search(r"best format(?s:.*)A +100.0% +100.0% +\S+\{text\}", done.stdout)
        assert len(upstream.calls) + len(second.calls) <= 500
        assert not any("authorization" in call.headers for call in second.calls)
        assert upstream.calls[0].headers["authorization"] == "Bearer sk-first"

        upstream.calls.clear()
        assert (
            run_cli(*command, "--scoring", "ranking", cwd=tmp_path, env={"KEY": "sk-first"}).returncode == 2
        )
        assert not upstream.calls
