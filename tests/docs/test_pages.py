"""What the pages of the manual say of the tree and of each other."""

import re
import sys

from harness import ROOT, WEFT, run

from docs.pages import FENCE, PAGES


def test_the_page_of_settings_is_that_of_the_table():
    made = run(sys.executable, ROOT / "tools" / "settings_doc.py", WEFT).stdout
    assert (ROOT / "docs" / "settings.md").read_text() == made, "run tools/settings_doc.py"


def leads_somewhere(page, link):
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    if not anchor or not target.exists():
        return target.exists()
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", target.read_text()), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings]


def test_every_link_leads_to_a_file_and_its_heading():
    links = [(page, to) for page in PAGES for to in re.findall(r"]\(([^)]+)\)", page.read_text())]
    assert links
    assert [(page.name, to) for page, to in links if not leads_somewhere(page, to)] == []


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [it.name for it in PAGES[1:] if f"]({it.relative_to(ROOT)})" not in readme] == []


def test_the_files_that_the_guide_for_contributors_names_exist():
    guide = (ROOT / "CONTRIBUTING.md").read_text()
    paths = re.findall(r"`((?:src|cli|tests|tools|docs)/[^` ]*)`", guide)
    assert paths
    assert [path for path in paths if not any(ROOT.glob(path.rstrip("/")))] == []


def test_the_path_of_an_all_reduce_names_functions_that_its_files_define():
    page = (ROOT / "docs" / "architecture.md").read_text()
    section = page.split("## One all-reduce, from the API to the wire\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\|[^|]*\| `(\S+)` \| ([^|]*)\|", section, re.MULTILINE)
    assert rows
    for file, names in rows:
        source = (ROOT / "src" / file).read_text()
        defined = re.findall(r"^(?:    WF_DEVICE|\w)[^(\n]*?(\w+)\([^;{]*\n *{", source, re.M)
        assert set(re.findall(r"`(\w+)`", names)) - set(defined) == set(), file
