"""Ranks SST-2's labels with five fixed examples: the local engine beside lm-evaluation-harness.

    python -m benchmarks.local_scoring FOLDER

FOLDER holds GLUE's train.tsv and dev.tsv. The harness builds the prompts, from its own SST-2 template and
the first five training rows, and the engine scores exactly those. Only scoring is timed, on both sides.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np

from audit.models.interface import ScoringRequest
from audit.models.local.model import LocalModel

PEER = "lm_eval[hf]==0.4.13"
PEER_VENV = Path(__file__).parent / ".peers" / "lm-eval"
PEER_SCRIPT = Path(__file__).with_name("local_scoring_peer.py")


def peer_python() -> Path:
    """With our versions of torch and transformers, so that the kernels are the same."""
    python = PEER_VENV / "bin" / "python"
    if not (PEER_VENV / "bin" / "lm_eval").exists():
        pins = [f"{name}=={version(name).partition('+')[0]}" for name in ("torch", "transformers")]
        subprocess.run([sys.executable, "-m", "venv", PEER_VENV], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", PEER, *pins], check=True)
    return python


def run_peer(arguments: argparse.Namespace) -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        settings = Path(scratch, "settings.json")
        settings.write_text(json.dumps(vars(arguments)))
        subprocess.run([peer_python(), PEER_SCRIPT, settings], check=True, stdout=sys.stderr)
        return json.loads(settings.with_name("result.json").read_text())


def run_engine(name: str, items: list[dict]) -> dict:
    model = LocalModel(name)
    requests = [ScoringRequest(item["prompt"], tuple(item["options"])) for item in items]
    wall, cpu = time.perf_counter(), time.process_time()
    results = model.score(requests)
    times = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
    return {**times, "logprobs": [result.logprobs for result in results]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--items", type=int, default=872)
    parser.add_argument("--trial-items", type=int, default=32, help="items for finding the best batch size")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 2, 4, 8, 16, 32])
    arguments = parser.parse_args()

    peer = run_peer(arguments)
    items = peer["items"]
    ours = run_engine(arguments.model, items)
    theirs, found = np.array([item["logprobs"] for item in items]), np.array(ours["logprobs"])

    print("| Scorer | Items | Items a CPU second | Items a second |\n|---|---|---|---|")
    rows = [
        (f"harness, batch {size} (trial)", arguments.trial_items, run) for size, run in peer["trials"].items()
    ]
    rows += [(f"harness, batch {peer['batch_size']}", len(items), peer), ("spreadgate", len(items), ours)]
    for name, count, run in rows:
        print(f"| {name} | {count} | {count / run['cpu']:.2f} | {count / run['wall']:.2f} |")
    same = int((theirs.argmax(1) == found.argmax(1)).sum())
    in_cpu, in_wall = (peer[clock] / ours[clock] for clock in ("cpu", "wall"))
    print(f"\nSpeed-up: {in_cpu:.1f}x in CPU time, {in_wall:.1f}x in wall time")
    print(f"Same prediction: {same} of {len(items)}. Accuracy: {peer['accuracy']:.3f}")
    print(f"Largest difference in a log-probability: {np.abs(theirs - found).max():.1e}")
    sys.exit(0 if same == len(items) else 1)


if __name__ == "__main__":
    main()
