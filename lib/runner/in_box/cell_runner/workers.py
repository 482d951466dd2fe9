"""The main module of a worker that multiprocessing spawns."""

import os

from . import cell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def adapt_spawn(spawn: "Any") -> None:
    """A spawned worker runs the main module's file, and there may be none at __file__."""
    prepare = spawn.get_preparation_data

    def get_preparation_data(name: str) -> "Any":
        data = prepare(name)
        if data.get("init_main_from_path") == cell.cell.script:
            data["init_main_from_path"] = write_worker_main(data["init_main_from_path"])
        return data

    spawn.get_preparation_data = get_preparation_data


def read(path: str) -> str:
    try:
        with open(path, encoding="utf-8") as file:
            return file.read()
    except OSError:
        return ""


def write_worker_main(alias: str) -> str:
    path, kernel_files = cell.cell.path, cell.kernel_files
    name = path[:-3] + "-worker.py"
    if not os.path.exists(name):
        # A kernel's cell need not have a main guard, and an earlier one must not do its work again.
        whole = [path] if kernel_files is None or "__name__" in cell.cell.source else []
        earlier = [file for file in kernel_files or () if file not in whole]
        from .magic_syntax import FUNCTION, translate

        sources = {file: translate(text) or text for file in earlier + whole if (text := read(file))}
        draft = f"{name}.{os.urandom(8).hex()}"
        with open(draft, "w", encoding="utf-8") as file:
            file.write(f"{WORKER_MAIN}\n__run({alias!r}, {sources!r}, {whole!r}, {FUNCTION!r})\n")
        os.rename(draft, name)
    return name


WORKER_MAIN = """
def __run(alias, sources, whole, magic):
    import _ast, builtins

    def calls(node):
        if isinstance(node, list):
            return any(map(calls, node))
        inside = [getattr(node, field, None) for field in getattr(node, "_fields", ())]
        return isinstance(node, _ast.Call) or any(map(calls, inside))

    builtins.display = lambda *objects, **options: [print(repr(item)) for item in objects] and None
    setattr(builtins, magic, lambda *call: None)
    scope = globals()
    own, scope["__file__"] = scope["__file__"], alias
    definitions = _ast.Import, _ast.ImportFrom, _ast.FunctionDef, _ast.AsyncFunctionDef, _ast.ClassDef
    flags = 0
    for path in [path for path in sources if path not in whole]:
        try:
            statements = compile(sources[path], path, "exec", _ast.PyCF_ONLY_AST).body
        except Exception:
            continue
        for node in statements:
            constant = isinstance(node, (_ast.Assign, _ast.AnnAssign)) and not calls(node)
            if constant or isinstance(node, definitions):
                try:
                    code = compile(_ast.Module([node], []), path, "exec", flags)
                    flags |= code.co_flags & 0x1FE0000
                    exec(code, scope)
                except Exception:
                    pass
    for path in whole:
        exec(compile(sources[path], path, "exec", flags), scope)
    scope["__file__"] = own
"""
