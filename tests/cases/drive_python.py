"""The cases' driver for the Python package. README.md has the protocol."""

import base64
import dataclasses
import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "lib/bindings/python"))
import kern_sandbox as kern


class Driver:
    sandbox = kernel = None

    def open(self, settings):
        self.sandbox = kern.Sandbox(**settings).open()

    def close(self):
        if self.sandbox:
            self.sandbox.close()
        self.sandbox = self.kernel = None

    def cell(self, **arguments):
        self.kernel = self.kernel or self.sandbox.kernel().open()
        return self.kernel.run_code(**arguments)

    def write_file(self, path, data):
        self.sandbox.write_file(path, base64.b64decode(data))

    def snapshot(self, path):
        self.sandbox.snapshot(path)

    def restore(self, path):
        self.sandbox.restore(path)

    def __getattr__(self, call):
        return getattr(self.sandbox, call)


def spelled(value):
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, kern.Result):
        return value.data
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


driver = Driver()
for line in sys.stdin:
    arguments = json.loads(line)
    try:
        reply = {"value": getattr(driver, arguments.pop("call"))(**arguments)}
    except kern.SandboxError as error:
        reply = {"raised": type(error).__name__, "message": str(error), "setting": error.setting}
    print(json.dumps(reply, default=spelled), flush=True)
