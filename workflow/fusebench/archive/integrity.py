"""The hashes that show an archive to be whole. They expose damage, not a forger."""

from collections.abc import Mapping
from pathlib import Path

from fusebench.archive.reading import read_provenance
from fusebench.digests import file_digest

SUMS = "SHA256SUMS"  # as `sha256sum -c` reads it
PAGES = ("index.html", "summary.md")  # drawn from the other files
_DATA = ("checks.parquet", "config.yaml", "provenance.json", "samples.parquet", "summary.parquet")


def seal(folder: Path) -> None:
    lines = (f"{file_digest(folder / name)}  {name}\n" for name in (*_DATA, *PAGES))
    write_whole(folder / SUMS, "".join(lines))


def faults(folder: Path) -> dict[str, str]:
    """What is wrong with each file that is not as it was archived."""
    found = {name: "is missing" for name in (*_DATA, *PAGES) if not (folder / name).is_file()}
    if (folder / SUMS).is_file():
        lines = (folder / SUMS).read_text(errors="replace").splitlines()
        listed = {name: digest for digest, _, name in (line.partition("  ") for line in lines)}
        found |= _mismatches(folder, {name: listed.get(name) for name in (*_DATA, *PAGES)})
        if "provenance.json" in found:
            return found
    provenance = read_provenance(folder)
    if provenance["format_version"] > 1 and not (folder / SUMS).is_file():
        found[SUMS] = "is missing"
    return found | _mismatches(folder, provenance.get("files", {}))


def _mismatches(folder: Path, digests: Mapping[str, str | None]) -> dict[str, str]:
    present = (name for name in (*_DATA, *PAGES) if name in digests and (folder / name).is_file())
    return {x: "does not match its hash" for x in present if file_digest(folder / x) != digests[x]}


def write_whole(file: Path, text: str) -> None:
    partial = file.with_name(f".partial-{file.name}")
    partial.write_text(text, "utf-8")
    partial.replace(file)
