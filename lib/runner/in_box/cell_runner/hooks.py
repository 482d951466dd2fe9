"""Sees imports go by: adapts a few modules as they are loaded, and supplies the one for tools."""

import sys

from . import cell, libraries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def adapt_pyplot(pyplot: "Any") -> None:
    from . import figures

    figures.adapt_pyplot(pyplot)


def adapt_spawn(spawn: "Any") -> None:
    from . import workers

    workers.adapt_spawn(spawn)


def fork_by_default(context: "Any") -> None:
    """Only a forked worker has the variables of a kernel's earlier cells."""
    if cell.kernel_files is not None:
        context._default_context._default_context = context.ForkContext()


adapters: "dict[str, Callable[[Any], None]]" = {
    "matplotlib.pyplot": adapt_pyplot,
    "multiprocessing.spawn": adapt_spawn,
    "multiprocessing.context": fork_by_default,
    **libraries.adapters,
}
# The entries of sys.path whose cached listing must be dropped when the cell comes.
changing_places: "list[str]" = []


class ImportWatch:
    on_search: "Callable[[str], None] | None" = None  # gets each top-level name

    def find_spec(self, name: str, *where: object) -> "Any":
        if ImportWatch.on_search and "." not in name:
            ImportWatch.on_search(name)
        if name == "kern" and cell.cell.tools:
            from . import tools

            return tools.module_spec()
        if name not in adapters:
            return None
        finders = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        spec: Any = next(filter(None, (finder.find_spec(name, *where) for finder in finders)), None)  # type: ignore[arg-type]
        # Only a loader of this one file may be changed.
        if spec and getattr(spec.loader, "name", None) == name:
            adapt_once_loaded(spec.loader, adapters[name])
        return spec


def adapt_once_loaded(loader: "Any", adapt: "Callable[[Any], None]") -> None:
    execute = loader.exec_module

    def execute_and_adapt(module: "Any") -> None:
        del loader.exec_module
        execute(module)
        try:
            adapt(module)
        except (AttributeError, KeyError):  # some other module of that name
            pass

    loader.exec_module = execute_and_adapt
