import json

import pytest

from audit.models.local.loading import LoadOptions, load_pretrained
from policies.errors import InputError
from tests.support.tiny_models import CONTEXT, save_tiny_model, torch


@pytest.fixture
def folder(tmp_path):
    save_tiny_model(tmp_path)
    return tmp_path


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def refusal(folder, kind="language", **options):
    with pytest.raises(InputError) as caught:
        load_pretrained(str(folder), kind, LoadOptions(**options))
    message = str(caught.value)
    assert message.startswith(f"cannot load the model {folder}: ") and "\n" not in message
    return message


def test_a_cpu_gets_float32_unless_told_otherwise_and_nothing_is_printed(tmp_path, capfd):
    save_tiny_model(tmp_path)[0].bfloat16().save_pretrained(tmp_path)
    capfd.readouterr()
    loaded = load_pretrained(str(tmp_path), "language", LoadOptions(device="cpu"))
    assert (loaded.model.dtype, loaded.model.training, loaded.context) == (torch.float32, False, CONTEXT)
    assert (
        load_pretrained(str(tmp_path), "language", LoadOptions(dtype="bfloat16")).model.dtype
        == torch.bfloat16
    )
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [("config.json", "no config.json"), ("*.safetensors", "model.safetensors"), ("tokenizer*", "tokenizer")],
)
def test_a_missing_file_is_named(folder, pattern, reason):
    for path in folder.glob(pattern):
        path.unlink()
    assert reason in refusal(folder)


def test_other_faults_are_explained(folder):
    assert "no such folder" in refusal(folder / "absent")
    assert "not a trained classifier" in refusal(folder, "classifier")
    assert "float32, bfloat16, float16" in refusal(folder, dtype="int3")
    assert "toaster" in refusal(folder, device="toaster")
    edit_config(folder, architectures=["BertForMaskedLM"])
    assert "masked language model" in refusal(folder)


def test_a_models_own_code_is_not_run(folder):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    edit_config(folder, model_type="own", auto_map={"AutoConfig": "own.Config"})
    assert "not trusted" in refusal(folder)
    assert not (folder / "ran").exists()
