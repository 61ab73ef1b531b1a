"""The pages of the manual, and the commands that they show."""

import re
from dataclasses import dataclass

from harness import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```(\S*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
# A line, with its here-document if it has one.
COMMAND = re.compile(r"^.*<<'?(\w+)'?\n(?:.*\n)*?\1$|^.+", re.MULTILINE)
SETTINGS = r"(?:[A-Z_]+=\S* +)*"
PROGRAM = (
    r"(?:weft|make|pytest|pip|srun|mpirun|nvcc|oshcc|oshrun|\.ci/run|(?:\.|build/\w+|bench)/\S+)"
)
LOOKS_LIKE_A_COMMAND = re.compile(rf"(?:\$ )?{SETTINGS}{PROGRAM}(?: |$)")


@dataclass(frozen=True)
class Block:
    page: str
    language: str
    text: str

    def commands(self):
        """Each without its comment and its line breaks. A here-document stays as it is."""
        if self.language == "console":
            return re.findall(r"^\$ (.*)", self.text, re.MULTILINE)
        if self.language not in ("sh", "bash", "shell"):
            return []
        found = [it[0] for it in COMMAND.finditer(self.text.replace("\\\n", " "))]
        bare = [
            it if "\n" in it else " ".join(re.sub(r"(^|\s)#.*", "", it).split()) for it in found
        ]
        return [command for command in bare if command]


def blocks_of(page, text):
    return [Block(page, *found) for found in FENCE.findall(text)]


def mentions_in(text):
    """The commands that stand between backquotes in running text. Many are mere fragments."""
    spans = re.findall(r"`([^`]+)`", FENCE.sub("", text))
    return [" ".join(span.split()) for span in spans if LOOKS_LIKE_A_COMMAND.match(span)]


BLOCKS = [block for page in PAGES for block in blocks_of(page.name, page.read_text())]
COMMANDS = sorted({command for block in BLOCKS for command in block.commands()})
MENTIONS = sorted({command for page in PAGES for command in mentions_in(page.read_text())})


def first_block(page, language):
    return next(it.text for it in BLOCKS if (it.page, it.language) == (page, language))
