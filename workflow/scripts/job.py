"""The script of every rule. The work is in `fusebench.pipeline.jobs`."""

import gc
import sys
from pathlib import Path

if __name__ == "__main__":  # and not a process that a workload has spawned
    snakemake = globals()["snakemake"]
    root = Path(snakemake.scriptdir).parents[1]
    sys.path[:0] = [str(root / "kernels"), str(root / "workflow")]

    from fusebench.pipeline.job_client import request_of, served

    request = request_of(snakemake)
    if (status := served(request)) is not None:
        sys.exit(status)

    from fusebench.measure.loaded_code import without_gc

    with without_gc():
        from fusebench.pipeline.jobs import run_job
        from fusebench.pipeline.lifecycle import end_with_snakemake

    end_with_snakemake()
    run_job(request)
    gc.freeze()  # or the interpreter would walk all of torch once more as it ends
