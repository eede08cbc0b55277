"""`cpython.py MODULE [PATTERN...]` runs a module of CPython's own tests, and prints how each ended."""

import os
import sys
import unittest

from test import support

if __name__ == "__main__":
    # The tests and their children print too.
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    support.verbose, support.use_resources = 0, {}
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{pattern}*" for pattern in sys.argv[2:]] or None

    class Result(unittest.TestResult):
        def stopTest(self, test):
            faults = [text for _, text in self.errors + self.failures]
            print(test.id(), "failed" if faults else "skipped" if self.skipped else "passed", file=results, flush=True)
            print(*faults, end="", file=sys.__stderr__)
            self.errors, self.failures, self.skipped = [], [], []

    tests = loader.loadTestsFromName(f"test.{sys.argv[1]}")
    if loader.errors:
        sys.exit(loader.errors[0])
    tests.run(Result())
    results.close()
