"""Snakemake's command, which imports first and then reads its arguments and variables as JSON."""

import importlib
import json
import os
import sys

from snakemake import cli

cli.get_argument_parser()  # which imports the plugins
for name in ("fusebench.pipeline.lifecycle", "fusebench.pipeline.tracking"):  # for the Snakefile
    importlib.import_module(name)
if line := sys.stdin.readline():
    sys.argv[1:], variables = json.loads(line)
    os.environ.update(variables)
    cli.main()
