"""Compute the right outputs of one case."""

from fusebench.arrays import load_arrays, save_arrays
from fusebench.jobs import Job
from fusebench.workload import load_workload


def run(job: Job) -> None:
    workload = load_workload(job.spec["workload"])
    parameters = workload.parameters(**job.spec["parameters"])
    outputs = workload.reference(load_arrays(job.input("fixture")), parameters)
    save_arrays(job.outputs["arrays"], outputs)
