"""Runs CMake or pytest, first putting it into FOLDER if this machine has none that is new enough.

usage: with_tool.py FOLDER cmake|pytest [ARGUMENT...]

Nothing outside FOLDER is changed, and the network is used only for a tool that is missing.
"""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

OLDEST = {"cmake": (3, 20), "pytest": (7, 0)}


def is_usable(tool: str, command: list[str], environment: dict[str, str]) -> bool:
    try:
        answer = subprocess.run(
            [*command, "--version"], env=environment, capture_output=True, text=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        return False
    version = re.search(r"(\d+)\.(\d+)", answer.stdout + answer.stderr)
    return version is not None and (int(version[1]), int(version[2])) >= OLDEST[tool]


def find(tool: str, folder: Path) -> tuple[list[str], dict[str, str]] | None:
    """The command that runs the tool, and its environment. The machine's own copy comes first."""
    plain = dict(os.environ)
    if tool == "cmake":
        choices = [(["cmake"], plain), ([str(folder / "cmake/data/bin/cmake")], plain)]
    else:
        # Always this interpreter, so that the tests see its other packages, such as PyTorch.
        command = [sys.executable, "-m", "pytest"]
        path = os.pathsep.join(filter(None, [str(folder), plain.get("PYTHONPATH")]))
        choices = [(command, plain), (command, {**plain, "PYTHONPATH": path})]
    return next((choice for choice in choices if is_usable(tool, *choice)), None)


def unpack_debian_pip(folder: Path) -> None:
    """Debian and Ubuntu ship Python without pip. With lists of our own, apt needs no root."""
    for part in ("lists/partial", "archives/partial"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    apt = ["apt-get", "-qq", f"-oDir::State::Lists={folder}/lists", f"-oDir::Cache={folder}"]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "download", "python3-pip-whl"], cwd=folder, check=True)
    for package in folder.glob("*.deb"):
        subprocess.run(["dpkg", "-x", package, folder], check=True)


def pip(folder: Path) -> list[str]:
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    bundle = importlib.util.find_spec("ensurepip")
    places = [Path(bundle.origin).parent] if bundle and bundle.origin else []
    places += [Path("/usr/share/python-wheels"), folder]

    def wheels() -> list[Path]:
        return [wheel for place in places for wheel in place.rglob("pip-*.whl")]

    if not wheels() and shutil.which("apt-get"):
        unpack_debian_pip(folder)
    if not wheels():
        raise FileNotFoundError(f"{sys.executable} has no pip")
    return [sys.executable, str(wheels()[0] / "pip")]


def install(tool: str, folder: Path) -> None:
    wanted = "{}>={}.{}".format(tool, *OLDEST[tool])
    print(f"{wanted} is missing; putting it into {folder / tool}", file=sys.stderr)
    options = ["--quiet", "--upgrade", "--only-binary=:all:", f"--target={folder / tool}"]
    try:
        subprocess.run([*pip(folder / "pip"), "install", *options, wanted], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"cannot fetch {wanted}: {error}\nInstall it, then run make again.")


def main() -> None:
    if len(sys.argv) < 3 or sys.argv[2] not in OLDEST:
        sys.exit(__doc__)
    folder, tool = Path(sys.argv[1]).resolve(), sys.argv[2]
    found = find(tool, folder / tool)
    if found is None:
        install(tool, folder)
        found = find(tool, folder / tool)
    if found is None:
        sys.exit(f"the {tool} in {folder / tool} does not run on this machine")
    command, environment = found
    os.execvpe(command[0], command + sys.argv[3:], environment)


if __name__ == "__main__":
    main()
