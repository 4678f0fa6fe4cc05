"""The files in config/ that choose workloads of their own."""

import re

import pytest
from tests.support.project import ROOT

from fusebench.planning.config_file import read_config

CONFIGS = {file.name: read_config(file) for file in sorted(ROOT.glob("config/*.yaml"))}


@pytest.mark.parametrize("name", [name for name in CONFIGS if "workloads" in CONFIGS[name]])
def test_none_inherits_the_small_cases_of_the_default_set(name):
    config = CONFIGS[name]
    assert [x for x in config["workloads"] if "cases" not in config.get(x, {})] == []


def test_every_headline_on_a_gpu_has_a_control():
    headlines = read_config(ROOT / "reports/published/results.yaml")["headlines"]
    for workload, labels in headlines.items():
        config = CONFIGS["brian.yaml" if workload == "brian" else "gpu.yaml"]
        cases = [config | config[workload] | x for x in config[workload]["cases"]]
        for label in labels:
            named = (x for x in cases if re.fullmatch(re.sub(r"{\w+}", r"\\d+", x["label"]), label))
            assert next(named).get("control", True), (workload, label)
