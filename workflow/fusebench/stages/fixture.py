"""Draw or read the inputs of one case."""

from pathlib import Path

from fusebench.arrays import save_arrays
from fusebench.digests import file_digest
from fusebench.jobs import Job, write_json
from fusebench.workload import load_workload


def run(job: Job) -> None:
    workload = load_workload(job.spec["workload"])
    files = {key: Path(path) for key, path in job.spec["files"].items()}
    arrays = workload.fixture(workload.parameters(**job.spec["parameters"]), files)
    save_arrays(job.outputs["arrays"], arrays)
    record = {
        "sha256": file_digest(job.outputs["arrays"]),
        "shapes": {name: array.shape for name, array in arrays.items()},
        "files": job.spec["file_digests"],
        "code": job.spec["code"],
    }
    write_json(job.outputs["record"], record)
