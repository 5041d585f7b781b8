import re
import subprocess
from pathlib import Path

import yaml

from tests.support.redis import require_program

ROOT = Path(__file__).parents[2]
RULES = ROOT / "policies" / "alerts.yml"
RULE_TESTS = RULES.with_suffix(".test.yml")


def test_the_rules_pass_their_promtool_tests():
    command = [require_program("promtool"), "test", "rules", RULE_TESTS]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_rule_has_a_test_and_a_runbook():
    headings = re.findall(r"^### (\w+)$", (ROOT / "docs" / "metrics.md").read_text(), re.MULTILINE)
    rules = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
    assert [rule["alert"] for rule in rules] == [name for name in headings if name.startswith("Spreadgate")]
    for rule in rules:
        assert rule["annotations"]["runbook"] == f"docs/metrics.md#{rule['alert'].lower()}"
        assert rule["alert"] in RULE_TESTS.read_text()
