"""usage: cpython.py MODULE [CASE...]

Runs one of CPython's test modules, and prints a marked line of JSON as each case ends. regrtest's own report comes
only at the end, so one crash would lose it all.
"""

import gc
import json
import os
import re
import sys
import unittest

from test import support

# These sockets ignore the network namespace, so the control would reach the machine's hypervisor or modem.
LEFT_OUT = re.compile("VSOCK|QIPCRTR")


class Report(unittest.TestResult):
    def __init__(self):
        super().__init__()
        self.out = os.dup(1)
        self.pid = os.getpid()

    def say(self, test, outcome, detail=""):
        # A subtest counts toward its case.
        line = json.dumps([getattr(test, "test_case", test).id(), outcome, detail[-1500:]])
        if os.getpid() == self.pid:
            os.write(self.out, f"\n@case {line}\n".encode())

    def addSuccess(self, test):
        self.say(test, "pass")

    def addExpectedFailure(self, test, err):
        self.say(test, "pass")

    def addUnexpectedSuccess(self, test):
        self.say(test, "fail", "unexpected success")

    def addSkip(self, test, reason):
        self.say(test, "skip", reason)

    def addError(self, test, err):
        self.say(test, "fail", self._exc_info_to_string(err, test))

    addFailure = addError

    def addSubTest(self, test, subtest, err):
        if err:
            self.addError(test, err)


def cases(suite):
    for item in suite:
        yield from cases(item) if isinstance(item, unittest.TestSuite) else [item]


def main(module, *picked):
    # Unset, it turns every resource on, the network among them.
    support.use_resources = []
    support.verbose = 0
    suite = unittest.defaultTestLoader.loadTestsFromName(f"test.{module}")
    wanted = [c for c in cases(suite) if not LEFT_OUT.search(c.id()) and (not picked or c.id() in picked)]
    # asyncio's cases collect garbage several times each, and would walk all the others every time.
    gc.freeze()
    unittest.TestSuite(wanted).run(Report())


if __name__ == "__main__":
    main(*sys.argv[1:])
