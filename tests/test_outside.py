"""A sample of `make outside`: other projects' tests go the same way under stress as they do alone."""

from importlib.util import find_spec

import pytest
from outside import suites
from outside.comparison import compare

JOBS = [*suites.threaded(0, 2), suites.debug_allocator(100, 1)[0], *suites.samples(40)[:3]]
JOBS += suites.libraries("lightning_fit", "transformers_generate") if find_spec("lightning") else []
# None of these waits for a set time, which a busy machine would miss even without the probe.
JOBS += suites.cpython("gc", "weakref", "asyncio.test_futures") if find_spec("test.test_gc") else []


@pytest.mark.parametrize("job", JOBS, ids=str)
def test_it_agrees(job):
    found = compare(job)
    assert found.differences == []
    assert found.cases > 0
    assert found.lost <= found.looks / 10
