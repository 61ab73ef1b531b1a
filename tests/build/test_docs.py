"""The manual against the product."""

import re
import sys

from harness import ROOT, WEFT, run


def test_the_page_of_settings_is_that_of_the_table():
    made = run(sys.executable, ROOT / "tools" / "settings_doc.py", WEFT).stdout
    assert (ROOT / "docs" / "settings.md").read_text() == made, "run tools/settings_doc.py"


def test_every_link_leads_to_a_file():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [(page, to) for page in pages for to in re.findall(r"]\(([^)#]+)", page.read_text())]
    assert links
    assert [(page.name, to) for page, to in links if not (page.parent / to).exists()] == []
