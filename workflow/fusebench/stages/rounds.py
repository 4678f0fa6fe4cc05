"""Run the whole schedule of one comparison, one fresh process at a time."""

import json
import platform
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any

from fusebench.digests import changed_files
from fusebench.hardware import cpu_model
from fusebench.isolation import choose_cpus, confine, worker_environment
from fusebench.jobs import Job, read_json, write_json
from fusebench.locks import device_lock
from fusebench.schedule import Turn, schedule
from fusebench.software import git_state, versions

Sample = dict[str, Any]


def run(job: Job) -> None:
    spec, device = job.spec, job.spec["device"]
    job.outputs["outputs"].mkdir(parents=True, exist_ok=True)
    keys = [case["case"] for case in spec["cases"]]
    record = {
        "workload": spec["workload"],
        "device": device,
        "cpu": cpu_model(),
        "system": platform.platform(),
        **git_state(),
        "versions": versions(device["type"]),
        "sources": spec["code"],
        "kernels": read_json(job.input("kernels")),
        "fixtures": dict(zip(keys, map(read_json, job.inputs["fixture_records"]), strict=True)),
    }
    arms_by_case = {case["case"]: list(case["arm_warmups"]) for case in spec["cases"]}
    samples: list[Sample] = []
    with device_lock(device["uuid"] or "cpu"):
        for turn in schedule(arms_by_case, spec["rounds"], spec["process_per_sample"]):
            position = sum(sample["round"] == turn.round for sample in samples)
            if position == 0:
                place = f"{spec['workload']} on {device['name']}"
                print(f"{place}: round {turn.round + 1} of {spec['rounds']}", flush=True)
            for offset, sample in enumerate(_take_turn(job, turn)):
                samples.append({**sample, "position": position + offset})
            # Each process loads the code anew, so an edit would be measured under the old hash.
            if edited := changed_files(spec["code"]):
                sys.exit(f"{edited[0]} changed during the run, so its samples are void; run again")
    write_json(job.outputs["samples"], {"provenance": record, "samples": samples})


def _take_turn(job: Job, turn: Turn) -> list[Sample]:
    """A failure costs one sample; the cases after it get another process."""
    tasks = [_case_task(job, turn, key) for key in turn.cases]
    results: list[Sample] = []
    while len(results) < len(tasks):
        results += _run_worker(job.spec, turn.arm, tasks[len(results) :])
    return [
        {
            "workload": job.spec["workload"],
            "case": key,
            "parameters": task["parameters"],
            "arm": turn.arm,
            "device": job.spec["device"]["name"],
            "gpu_uuid": job.spec["device"]["uuid"],
            "round": turn.round,
            "warmups": task["warmups"],
            "calls": task["calls"],
            "outputs": Path(task["outputs"]).name,
            "measurement_id": uuid.uuid4().hex,
            "measured_at": time.time(),
            **result,  # last, so that what the process read back replaces what was asked
        }
        for key, task, result in zip(turn.cases, tasks, results, strict=True)
    ]


def _case_task(job: Job, turn: Turn, key: str) -> dict[str, Any]:
    index = [case["case"] for case in job.spec["cases"]].index(key)
    case = job.spec["cases"][index]
    return {
        "parameters": case["parameters"],
        "warmups": case["arm_warmups"][turn.arm],
        "calls": case["calls"],
        "fixture": str(job.inputs["fixtures"][index]),
        "outputs": str(job.outputs["outputs"] / f"{key}-{turn.arm}-{turn.round}.npz.lz4"),
    }


def _run_worker(spec: dict[str, Any], arm: str, cases: list[dict[str, Any]]) -> list[Sample]:
    """One result for each case that the process reached, so at least one."""
    cpus = choose_cpus(spec["threads"])
    with tempfile.TemporaryDirectory() as folder:
        task_file, results_file = Path(folder, "task.json"), Path(folder, "results.jsonl")
        shared = {key: spec[key] for key in ("workload", "timeout_seconds", "memory_limit_gib")}
        own = {"arm": arm, "cases": cases, "results": str(results_file)}
        write_json(task_file, {**shared, **own, "device_type": spec["device"]["type"]})
        results_file.touch()
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "fusebench.worker", task_file],
            env=worker_environment(len(cpus), spec["device"]["uuid"]),
            preexec_fn=lambda: confine(cpus),
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
        )
        code = process.wait()
        process_seconds = time.perf_counter() - start
        results = [json.loads(line) for line in results_file.read_text().splitlines()]
    if len(results) < len(cases) and all(result["status"] == "ok" for result in results):
        results.append({**_death(code, spec["timeout_seconds"]), "pid": process.pid})
    return [{**result, "process_seconds": process_seconds} for result in results]


def _death(code: int, timeout_seconds: float) -> Sample:
    if code == -signal.SIGALRM:
        return {"status": "timeout", "error": f"no result within {timeout_seconds:g} s"}
    cause = f"by a signal: {signal.strsignal(-code)}" if code < 0 else f"with status {code}"
    return {"status": "crashed", "error": f"the process ended {cause}"}
