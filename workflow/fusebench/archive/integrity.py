"""The hashes that show an archive to be whole. They expose damage, not a forger."""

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
    provenance = read_provenance(folder)
    claims = list(provenance.get("files", {}).items())
    found = {name: "is missing" for name in (*_DATA, *PAGES) if not (folder / name).is_file()}
    if (folder / SUMS).is_file():
        lines = (folder / SUMS).read_text(errors="replace").splitlines()
        listed = {name: digest for digest, _, name in (line.partition("  ") for line in lines)}
        claims += [(name, listed.get(name)) for name in (*_DATA, *PAGES)]
    elif provenance["format_version"] > 1:
        found[SUMS] = "is missing"
    for name, digest in claims:
        if name in (*_DATA, *PAGES) and name not in found and file_digest(folder / name) != digest:
            found[name] = "does not match its hash"
    return found


def write_whole(file: Path, text: str) -> None:
    partial = file.with_name(f".partial-{file.name}")
    partial.write_text(text, "utf-8")
    partial.replace(file)
