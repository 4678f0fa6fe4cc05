import re
import subprocess
import sys

import pytest
from tests.support.project import ROOT


def test_a_share_of_brian_s_own_tests_passes():
    pytest.importorskip("brian2")
    command = [sys.executable, "-m", "tests.support.brian_suite", "--every", "20", "--workers", "2"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) >= 9
