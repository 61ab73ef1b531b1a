"""Finds the words of a command that its program does not know, without running the command."""

import functools
import re
import shlex
import shutil
import sys

from harness import BUILD, ROOT, WEFT, run


@functools.cache
def help_of(*program):
    return run(*program, "--help").stdout


@functools.cache
def text_of(*paths):
    return "".join((ROOT / path).read_text() for path in paths)


def absent(words, text):
    return [it for it in words if not re.search(rf"(?<![\w-]){re.escape(it)}(?![\w-])", text)]


def options(words):
    return [word.split("=")[0] for word in words if re.match(r"--?[a-zA-Z]", word)]


def of_weft(words):
    if not words or words[0].startswith("-"):
        return absent(options(words), help_of(WEFT))
    command, *rest = words
    if f"\n  {command} " not in help_of(WEFT):
        return [command]
    if command == "run":  # The words after its own are a command too.
        own = re.match(r"(?:(?:-\S+|\d+|N)(?: |$))*", " ".join(rest))[0].split()
        return absent(options(own), help_of(WEFT, "run")) + of_program(rest[len(own) :])
    return absent(options(rest), help_of(WEFT, command))


def of_make(words):
    makefile = text_of("Makefile")
    targets = [word for word in words if "=" not in word]
    variables = [word.split("=")[0] for word in words if "=" in word]
    return [it for it in targets if f"\n{it}:" not in makefile] + [
        it for it in variables if f"$({it})" not in makefile and it != "QEMU_LD_PREFIX"
    ]


def of_script(name, words):
    """A script that imports PyTorch cannot give its help everywhere."""
    if not (ROOT / name).exists():
        return [name]
    if "import torch" in text_of(name) or not options(words):
        return absent(options(words), text_of(name))
    return absent(options(words), help_of(sys.executable, ROOT / name))


def of_nvcc(words):
    names = [word[:2] if word[1] in "ILl" else word for word in options(words)]
    return absent(names, help_of("nvcc")) if shutil.which("nvcc") else []


def of_program(words):
    name, *rest = words or [""]
    if name in ("weft", "build/bin/weft"):
        return of_weft(rest)
    if name == "make":
        return of_make(rest)
    if name == ".ci/run":
        return [step for step in rest if f"\nstep_{step}()" not in text_of(".ci/run")]
    if name == "pytest":
        return [it for it in rest if it.startswith("tests/") and not (ROOT / it).exists()]
    if name == "nvcc":
        return of_nvcc(rest)
    if name == "python":
        return of_program(rest)
    if name.startswith("bench/"):
        return of_script(name, rest)
    if name.startswith("build/"):
        return [] if (BUILD / name.removeprefix("build/")).exists() else [name]
    return of_weft(rest[rest.index("weft") + 1 :]) if "weft" in rest else []


def unknown_words(command):
    words = shlex.split(command.splitlines()[0])
    settings = []
    while words and re.match(r"\w+=", words[0]):
        settings.append(words.pop(0).split("=")[0])
    ours = [it for it in settings if re.match(r"WEFT_(?!TEST_)", it)]
    return absent(ours, text_of("docs/settings.md")) + of_program(words)
