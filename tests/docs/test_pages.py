"""Links, and the tables that repeat what the code or the published results say."""

import pkgutil
import re

import pytest
from tests.docs.pages import PAGES, links, sections
from tests.support.project import ROOT

from fusebench.api.loading import builtin_names
from fusebench.archive.schema import TABLES


def linked_from(page):
    return {str(path.relative_to(ROOT)) for path, _ in links(page)}


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for path, anchor in links(page):
        assert path.exists() and (not anchor or anchor in sections(path)), (path, anchor)


def test_every_page_is_linked_from_the_readme_or_from_its_manuals_opening_page():
    listed = linked_from("README.md")
    for manual in ("docs/fusebench/", "docs/spikefuse/"):
        assert f"{manual}README.md" in listed
        listed |= {x for x in linked_from(f"{manual}README.md") if x.startswith(manual)}
    assert set(PAGES) - listed == {"README.md"}


@pytest.mark.parametrize("name", builtin_names())
def test_the_readme_repeats_a_published_speedup_and_the_worst_one(name):
    row = re.search(rf"^\| `{name}` \|(.*)\|$", (ROOT / "README.md").read_text(), re.M)[1]
    _, _, speedup, against, extent, device = map(str.strip, row.split("|"))
    if own := re.search(r"\]\((.*)\)", against):  # a report that the page of results lacks
        table = (ROOT / own[1]).read_text().split(f"### {name} on ")[1].split("#")[0]
        cases = re.findall(r"^\| [\w-]+ \| fused \| \*\*.*? \| ([\d.]+x) \| (.*?) \|", table, re.M)
    else:
        heading = f"### {name} on the CPU" if "CPU" in device else f"### {name}"
        page = (ROOT / "docs/fusebench/results.md").read_text()
        table = page.split(f"{heading}\n")[1].split("#")[0]
        cases = re.findall(r"^\| [\w-]+ \| \**([\d.]+x)[^|]*\| (.*?) \|", table, re.M)
    assert speedup in ["{} ({})".format(*x) for x in cases]
    ordered = sorted((x for x, _ in cases), key=lambda x: float(x[:-1]))
    assert extent in ([f"{ordered[0]} to {x}" for x in ordered[1:]] or ["One case"])


def test_the_catalogue_maps_22_kernels_to_functions_that_exist():
    table = (ROOT / "docs/spikefuse/catalogue.md").read_text().partition("| Its kernel |")[2]
    rows = re.findall(r"^\| `(\w+)` \| (.*?) \|", table, re.M)
    assert len(dict(rows)) == 22
    for _, functions in rows:
        assert all(pkgutil.resolve_name(f"spikefuse.{x.strip('`')}") for x in functions.split(", "))


def test_every_column_of_an_archive_is_described():
    described = re.findall(r"`(\w+)`", (ROOT / "docs/fusebench/archive.md").read_text())
    assert {column for columns in TABLES.values() for column in columns} <= set(described)
