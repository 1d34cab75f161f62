"""`check` on the cases of tests/verdicts, whose README explains the keys of a case."""

import json
import re

import pytest

from support.helpers import ROOT, cli

FOLDER = ROOT / "tests/verdicts"
EXIT_STATUS = {"match": 0, "mismatch": 1, "incomplete": 2}
MOST_BYSTANDERS = 2

CASES = sorted(path.parent.name for path in FOLDER.glob("*/case.json"))


def assert_right_nodes(report, call):
    guilty = set(call["nodes"])
    culprits = [set(culprit["nodes"]) for culprit in report["culprits"]]
    named = {name for culprit in culprits for name in culprit}
    if report["verdict"] == "mismatch":
        assert culprits
        for culprit in culprits:
            assert culprit & guilty
            assert len(culprit - guilty) <= MOST_BYSTANDERS
    else:
        mentioned = [name for note in report["notes"] for name in note["nodes"]]
        mentioned += [entry["node"] for entry in report["coverage"]["unchecked"]]
        assert guilty.intersection(mentioned)
    assert named.isdisjoint(call.get("innocent", []))
    if call.get("all"):
        assert named >= guilty


def findings_as_text(report):
    keys = ["culprits", "notes", "interface"]
    if report["verdict"] == "match":
        keys.append("arithmetic")
    return json.dumps([report[key] for key in keys if report.get(key)])


@pytest.mark.parametrize("name", CASES)
def test_verdict(name, request):
    case = json.loads((FOLDER / name / "case.json").read_text())
    if "VNNI" in case.get("needs", ""):
        request.getfixturevalue("haswell")
    for call in case["calls"]:
        result = cli("check", *call["args"].split(), "--json", cwd=FOLDER / name, status=None)
        report = result.json
        assert report.get("verdict") in call["verdict"], report.get("error")
        assert result.status == EXIT_STATUS[report["verdict"]]
        if report["verdict"] == "mismatch":
            assert report["blame"]
            assert set(report["blame"]) <= set(call.get("blame", ["model"]))
        if "nodes" in call:
            assert_right_nodes(report, call)
        if "says" in call:
            assert re.search(call["says"], findings_as_text(report))
