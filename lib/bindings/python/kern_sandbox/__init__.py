"""Run code in a fresh rootless container, and learn who stopped it.

>>> import kern_sandbox as kern
>>> kern.run_code("print(sum(range(100)))").stdout
'4950\\n'

kern-sdk(3) is the manual.
"""

__version__ = "0.1.0"

__all__ = [
    "AsyncKernel",
    "AsyncProcess",
    "AsyncSandbox",
    "ExecutionError",
    "ExecutionResult",
    "FileEntry",
    "FileInfo",
    "Image",
    "Kernel",
    "MountRefused",
    "Process",
    "Result",
    "Sandbox",
    "SandboxError",
    "SandboxFault",
    "SandboxInfo",
    "ToolCall",
    "WaitTimeout",
    "__version__",
    "run_code",
    "run_many",
    "run_many_async",
]

# Each name is loaded when it is first used: dataclasses, json, subprocess and typing together take several
# times as long to import as Python takes to start.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._async import AsyncKernel, AsyncSandbox
    from ._batch import run_many, run_many_async
    from ._errors import MountRefused, SandboxError, WaitTimeout
    from ._process import AsyncProcess
    from ._results import (
        ExecutionError,
        ExecutionResult,
        FileEntry,
        FileInfo,
        Image,
        Result,
        SandboxFault,
        SandboxInfo,
        ToolCall,
    )
    from ._shelf import run_code
    from ._sync import Kernel, Process, Sandbox
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        for home in "_errors", "_async", "_sync", "_shelf", "_results", "_batch":  # the slow ones last
            if value := getattr(__import__(home, globals(), level=1), name, None):
                return globals().setdefault(name, value)

    def __dir__():
        return sorted({*globals(), *__all__})
