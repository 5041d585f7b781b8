"""The harness's half of `local_scoring`. It runs in the harness's own venv."""

import csv
import json
import sys
import time
from pathlib import Path

from lm_eval import simple_evaluate
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager


class TimedModel(HFLM):
    def loglikelihood(self, requests, disable_tqdm=False):
        wall, cpu = time.perf_counter(), time.process_time()
        results = super().loglikelihood(requests, disable_tqdm=True)
        self.times = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
        return results


def write_task(data: Path, scratch: Path) -> TaskManager:
    """The harness's own SST-2 task, over local files and with fixed examples."""
    files = {"train": str(data / "train.tsv"), "validation": str(data / "dev.tsv")}
    task = {
        "task": "sst2_local",
        "dataset_path": "csv",
        "dataset_kwargs": {
            "data_files": files,
            "delimiter": "\t",
            "quoting": csv.QUOTE_NONE,
            "cache_dir": str(scratch / "cache"),
        },
        "output_type": "multiple_choice",
        "training_split": "train",
        "validation_split": "validation",
        "num_fewshot": 5,
        "fewshot_config": {"sampler": "first_n"},
        "doc_to_text": "{{sentence}}\nQuestion: Is this sentence positive or negative?\nAnswer:",
        "doc_to_target": "label",
        "doc_to_choice": ["negative", "positive"],
        "metric_list": [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}],
    }
    (scratch / "sst2_local.yaml").write_text(json.dumps(task))
    return TaskManager(include_path=str(scratch), include_defaults=False)


def main(settings_file: Path) -> None:
    settings = json.loads(settings_file.read_text())
    tasks = write_task(Path(settings["folder"]), settings_file.parent)
    model = TimedModel(settings["model"], device="cpu", dtype="float32")

    def evaluate(batch_size: int, items: int) -> dict:
        model.batch_size_per_gpu = batch_size
        report = simple_evaluate(
            model, tasks=["sst2_local"], task_manager=tasks, limit=items, bootstrap_iters=0
        )
        return {**model.times, "report": report}

    evaluate(1, 2)
    trials = {size: evaluate(size, settings["trial_items"]) for size in settings["batch_sizes"]}
    best = min(trials, key=lambda size: trials[size]["cpu"])
    run = evaluate(best, settings["items"])
    items = [
        {
            "prompt": sample["arguments"][0][0],
            "options": [option for _, option in sample["arguments"]],
            "logprobs": [logprob for logprob, _ in sample["filtered_resps"]],
        }
        for sample in run["report"]["samples"]["sst2_local"]
    ]
    result = {
        **model.times,
        "batch_size": best,
        "trials": {size: {key: trial[key] for key in model.times} for size, trial in trials.items()},
        "accuracy": run["report"]["results"]["sst2_local"]["acc,none"],
        "items": items,
    }
    settings_file.with_name("result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
