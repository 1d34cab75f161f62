"""Reading the JSON report of `check`."""


def culprits(report):
    return [culprit["nodes"] for culprit in report["culprits"]]


def unchecked(report):
    return [entry["node"] for entry in report["coverage"]["unchecked"]]


def noted(report):
    """The nodes of each note. The words of a note are for tests/report/test_check_text.py."""
    return [note["nodes"] for note in report["notes"]]
