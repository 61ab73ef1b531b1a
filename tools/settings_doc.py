#!/usr/bin/env python3
"""Prints docs/settings.md from the table of settings, as the given `weft` command reports it."""

import json
import subprocess
import sys
from typing import Any

HEAD = """# Settings

Settings are environment variables, read whenever a communicator is created. A `WEFT_` name wins
over its aliases, and an empty variable counts as unset. A bad value fails the call with a message
that shows what is allowed. `weft info` shows each value and where it came from.

This page is made from `src/base/settings.h` by `tools/settings_doc.py`.

| Name and aliases | Values | Default | Meaning |
|---|---|---|---|"""


def row(name: str, setting: dict[str, Any]) -> str:
    names = ", ".join(f"`{word}`" for word in [name, *setting["aliases"].split()])
    return (
        f"| {names} | {setting['allowed']} | {setting['default'] or 'unset'} | {setting['help']} |"
    )


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: settings_doc.py WEFT")
    report = subprocess.run([sys.argv[1], "info", "--json"], stdout=subprocess.PIPE, check=True)
    print(HEAD)
    for name, setting in json.loads(report.stdout)["settings"].items():
        print(row(name, setting))


if __name__ == "__main__":
    main()
