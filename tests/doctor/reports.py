"""Running weft doctor, and reading its JSON."""

import json

from harness import WEFT, run

STATUSES = {"pass", "warn", "fail", "skip", "unseen"}


def parse(result):
    """{host: {id: check}}, after asserting what holds for every report."""
    assert result.returncode in (0, 1), result
    hosts = json.loads(result.stdout)["hosts"]
    checks = [check for host in hosts for check in host["checks"]]
    for check in checks:
        assert list(check) == ["id", "status", "detail", "fix"]
        assert check["status"] in STATUSES and check["detail"], check
        assert all(text.isascii() and text.isprintable() for text in check.values()), check
        assert check["fix"] or check["status"] not in ("warn", "fail"), check
    assert result.returncode == any(check["status"] == "fail" for check in checks), result
    return {host["host"]: {check["id"]: check for check in host["checks"]} for host in hosts}


def examine(*words, **settings):
    (checks,) = parse(run(WEFT, "doctor", "--json", *words, check=False, **settings)).values()
    return checks


def troubles(checks):
    """The warnings and failures, but for those that depend on the machine that runs the test."""
    return {
        name: check["status"]
        for name, check in checks.items()
        if check["status"] in ("warn", "fail") and name != "hostname"
    }


def said(check):
    return f"{check['detail']} | {check['fix']}"
