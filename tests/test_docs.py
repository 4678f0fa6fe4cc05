import re

import yaml
from tests.support.project import ROOT, default_config

from fusebench.plan import Plan


def example(page, language):
    (code,) = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return code


def test_the_currents_example_runs():
    names = {}
    exec(example("docs/currents.md", "python"), names)
    assert names["currents"].shape == (2, 2)


def test_the_config_example_is_valid():
    config = default_config(device="cpu", **yaml.safe_load(example("config/README.md", "yaml")))
    assert len(Plan(config).cases("currents")) == 7
