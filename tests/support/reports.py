"""Reading the JSON report of `check`."""


def culprits(report):
    return [culprit["nodes"] for culprit in report["culprits"]]
