"""A small share of the chaos run, and proof that its checks can fail."""

import re
import tempfile

import pytest

from tests.processes import chaos


@pytest.fixture
def run_chaos(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def run(*arguments):
        code, report = chaos.main(arguments), capsys.readouterr().out
        print(report)
        return code, {name: int(count) for name, count in re.findall(r"^(\w.*?)  +(\d+)$", report, re.M)}

    return run


def test_under_random_kills_no_run_is_lost_no_effect_happens_twice_and_no_limit_is_passed(run_chaos):
    code, figures = run_chaos("--runs", "50", "--kills", "5", "--seed", "1")
    assert (code, figures["kills"]) == (0, 5)
    assert figures["calls cut off by a kill"] > 0
    assert figures["bookings"] > figures["refunds"] > 0


@pytest.mark.parametrize(
    ("rule", "promise"),
    [
        ("keys", "effects twice"),
        ("holds", "limits passed"),
        ("undo", "effects not undone"),
        ("recovery", "runs lost"),
    ],
)
def test_the_chaos_run_catches_a_rule_that_is_broken_on_purpose(run_chaos, rule, promise):
    kills = "1" if rule == "recovery" else "0"
    code, figures = run_chaos("--runs", "14", "--kills", kills, "--seed", "1", "--break", rule)
    assert code == 1
    assert figures[promise] > 0
