"""`fit` is as close to the stored figures of a real H100 as the README says."""

import re
import statistics
from concurrent.futures import ThreadPoolExecutor

import pytest
from benchmarks.card import H100_BYTES, H100_MIB, simulated
from support.machine import MIB, TESTS

# `make test-accuracy` has the libraries that ran on the H100.
pytest.importorskip("peft")


def test_the_readme_gives_the_errors_of_what_jobs_need(tmp_path):
    def error(name):
        _, needs = simulated(name, H100_BYTES, tmp_path)
        return abs(needs / (H100_MIB[name][1] * MIB) - 1) * 100

    with ThreadPoolExecutor(2) as pool:
        errors = dict(zip(H100_MIB, pool.map(error, H100_MIB), strict=True))
    claim = r"on (\d+) kinds of job, .* a median error of ([\d.]+)% and a worst of (\d+)%"
    jobs, median, worst = map(float, re.search(claim, (TESTS.parent / "README.md").read_text()).groups())
    assert len(errors) == jobs
    assert round(statistics.median(errors.values()), 1) <= median, errors
    assert round(max(errors.values())) <= worst, errors
