"""The reports of `weft status` and `weft doctor` as objects. docs/status.md explains the fields."""

import dataclasses
import json
import math
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ._errors import Error
from ._library import command


@dataclass(frozen=True, kw_only=True)
class Verdict:
    kind: str  # such as "ok", "late" or "mismatch"
    text: str
    advice: str | None
    communicator: str | None
    ranks: tuple[int, ...]  # of that communicator, which the verdict names


@dataclass(frozen=True, kw_only=True)
class RankStatus:
    rank: int
    state: str
    host: str | None
    pid: int | None
    launched: int | None
    completed: int | None
    waits_for: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class CommunicatorStatus:
    id: str
    name: str | None
    size: int
    verdict: Verdict
    ranks: tuple[RankStatus, ...]


@dataclass(frozen=True, kw_only=True)
class Job:
    id: str
    verdict: Verdict
    communicators: tuple[CommunicatorStatus, ...]


@dataclass(frozen=True, kw_only=True)
class Check:
    host: str
    id: str
    status: str  # "pass", "warn", "fail", "skip" or "unseen"
    detail: str
    fix: str


def status(
    job: int | str | None = None,
    *,
    dumps: str | os.PathLike[str] | None = None,
    timeout: float | None = None,
) -> list[Job]:
    """The jobs on this machine, or those that left `dumps`. `job` is an id, or a rank's pid."""
    words = [] if dumps is None else [os.path.abspath(dumps)]
    words += [] if job is None else [str(job)]
    return [_job(found) for found in _ask("status", timeout, "--", *words)["jobs"]]


def doctor(hosts: str | Sequence[str] = (), *, timeout: float | None = None) -> list[Check]:
    """Checks this machine, or `hosts` through ssh. A check that fails is no exception."""
    names = hosts if isinstance(hosts, str) else ",".join(hosts)
    report = _ask("doctor", timeout, *(["--hosts", names] if names else ["--alone"]))
    return [
        Check(**_fields(Check, {**check, "host": host["host"]}))
        for host in report["hosts"]
        for check in host["checks"]
    ]


def _ask(name: str, timeout_s: float | None, *words: str) -> Any:
    limit = [] if timeout_s is None else ["--timeout", str(math.ceil(timeout_s))]
    result = subprocess.run(
        [str(command()), name, "--json", *limit, *words],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    try:
        return json.loads(result.stdout)
    except ValueError:
        said = result.stderr.decode(errors="replace").strip()
        raise Error(said or f"weft {name} ended with status {result.returncode}") from None


def _fields(kind: Any, members: Mapping[str, Any], **changed: Any) -> dict[str, Any]:
    return {field.name: members.get(field.name) for field in dataclasses.fields(kind)} | changed


def _verdict(members: Any) -> Verdict:
    return Verdict(**_fields(Verdict, members, ranks=tuple(members["ranks"])))


def _rank(members: Any) -> RankStatus:
    awaited = tuple(wait["rank"] for wait in members.get("waits_for") or ())
    return RankStatus(**_fields(RankStatus, members, waits_for=awaited))


def _communicator(members: Any) -> CommunicatorStatus:
    parts = {"verdict": _verdict(members["verdict"]), "ranks": tuple(map(_rank, members["ranks"]))}
    return CommunicatorStatus(**_fields(CommunicatorStatus, members, **parts))


def _job(members: Any) -> Job:
    communicators = tuple(map(_communicator, members["communicators"]))
    return Job(id=members["id"], verdict=_verdict(members["verdict"]), communicators=communicators)
