"""Check what every arm returned in every round of one case. The verdict is data, not an exit."""

from dataclasses import asdict

from fusebench.arrays import load_arrays
from fusebench.gate import check_outputs
from fusebench.jobs import Job, read_json, write_json


def run(job: Job) -> None:
    reference = load_arrays(job.input("reference"))
    tolerances = (job.spec["tolerance"], job.spec["field_tolerances"])
    rows = []
    for sample in read_json(job.input("samples"))["samples"]:
        if sample["case"] == job.spec["case"] and sample["status"] == "ok":
            outputs = load_arrays(job.input("outputs") / sample["outputs"])
            names = {key: sample[key] for key in ("measurement_id", "arm", "round")}
            rows += [names | asdict(c) for c in check_outputs(outputs, reference, *tolerances)]
    write_json(job.outputs["checks"], rows)
