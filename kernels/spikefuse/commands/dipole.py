"""Fit a two-lobed Gaussian to each image stamp of a NumPy file."""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

from spikefuse.commands.device_arguments import add_device_arguments
from spikefuse.errors import InputError

_ARRAYS = {
    "images": "[stamp, row, column], or [stamp, 3, row, column] for split mode",
    "initial": "the start, [8] or [stamp, 8]",
    "mask": "not zero for the pixels to use",
    "variance": "of each pixel",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help=".npz, or .npy with images alone")
    array = parser.add_argument_group("arrays of the file, by default of these names").add_argument
    for role, meaning in _ARRAYS.items():
        array(f"--{role}", metavar="NAME", help=meaning)
    array("--ignore", action="append", default=[], metavar="NAME", help="leave this one out")
    array("--mask-marks", choices=["good", "bad"], help="which pixels are not zero in the mask")

    fit = parser.add_argument_group("the fit").add_argument
    fit("--split-weights", type=float, nargs=3, metavar="W", help="default: 1 0.5 0.5")
    fit("--max-evaluations", type=int, default=1800, metavar="N", help="default: 1800")
    fit("--precision", choices=["float32", "float64"], help="default: that of the images")
    add_device_arguments(parser)

    out = parser.add_argument_group("output").add_argument
    out("--out", type=Path, default=Path("fits.parquet"), help="default: fits.parquet")
    out("--residuals", type=Path, metavar="NPY", help="also write prediction minus image")
    out("--overwrite", action="store_true", help="replace these files if they exist")


def run(arguments: argparse.Namespace) -> None:
    import numpy as np
    from pyarrow import parquet

    from spikefuse.dipole import Solver, fit
    from spikefuse.dipole.files import read_stamps
    from spikefuse.dipole.table import table_of
    from spikefuse.io.output_files import new_files, require_ending

    require_ending("--out", arguments.out, (".parquet", ".pq"))
    require_ending("--residuals", arguments.residuals, (".npy",))
    paths = [path for path in (arguments.out, arguments.residuals) if path]
    names = {role: name for role in _ARRAYS if (name := getattr(arguments, role))}
    options = {
        "solver": Solver(max_evaluations=arguments.max_evaluations),
        "device": arguments.device,
        "threads": arguments.threads,
    }
    with new_files(paths, [arguments.file], arguments.overwrite) as scratch:
        stamps = read_stamps(arguments.file, names, arguments.ignore)
        if arguments.split_weights:
            if stamps.arguments["mode"] != "split":
                raise InputError("--split-weights needs images of [stamp, 3, row, column]")
            options["split_weights"] = arguments.split_weights
        if arguments.precision and (images := stamps.arguments["images"]).dtype.kind in "biuf":
            stamps.arguments["images"] = images.astype(arguments.precision, copy=False)
        if stamps.arguments["mask"] is not None:
            stamps.arguments["mask"] = _good_pixels(stamps.arguments["mask"], arguments.mask_marks)
        elif arguments.mask_marks:
            raise InputError("--mask-marks needs a mask; name it with --mask")
        for name in stamps.unused:
            print(f"note: the array `{name}` is not used", file=sys.stderr)
        started = time.perf_counter()
        fits = fit(**stamps.arguments, **options)
        seconds = time.perf_counter() - started
        parquet.write_table(table_of(fits, stamps.columns), scratch[arguments.out])
        if arguments.residuals:
            with scratch[arguments.residuals].open("wb") as file:
                np.save(file, fits.residuals)
    used = [role for role in _ARRAYS if stamps.arguments[role] is not None]
    print(
        f"{len(fits):,} stamp(s) in {fits.mode} mode and {fits.dtype}, from {', '.join(used)}, "
        f"took {seconds:.2f} s on the {'CPU' if fits.device == 'cpu' else 'GPU'}"
    )
    for status, count in Counter(fits.status.tolist()).most_common():
        print(f"{count:,} {status}")
    for reason, count in Counter(filter(None, fits.uncertainty_reason)).most_common():
        print(f"{count:,} without errors, since {reason}")
    print(f"Wrote {', '.join(map(str, paths))}")


def _good_pixels(mask: Any, marks: str | None) -> Any:
    """Astronomers' masks mark the bad pixels, and a fit of those alone would look plausible."""
    import numpy as np

    if mask.dtype.kind not in "biuf" or not np.isfinite(mask).all():
        return mask  # for `fit` to refuse
    if marks is None and (share := np.count_nonzero(mask) / max(1, mask.size)) < 0.5:
        raise InputError(
            f"only {share:.1%} of `mask` is not zero; add `--mask-marks bad` if those are the "
            "pixels to leave out, or `--mask-marks good` if they are the ones to use"
        )
    return mask == 0 if marks == "bad" else mask
