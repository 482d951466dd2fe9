"""kern-mcp under Landlock, as a model meets it. landlock_work.bats sets KERN_ISOLATION."""

from wire import Server, has, main, same

FILES = "There is no /workspace, and /tmp is closed"


def hints(text):
    return [line for line in text.splitlines() if line.startswith("[sandbox hint]")]


def tools():
    with Server() as server:
        has(server.description(), "the workspace, its working directory", FILES, "$TMPDIR", "No TCP port")
        server.text("write_file", path="data.txt", content="one")
        path = server.run("import os; print(os.path.abspath('data.txt'))").splitlines()[0]
        server.text("edit_file", path=path, old_string="one", new_string="two")
        has(server.text("read_file", path=path), "two")
        has(server.text("list_files", path=path.removesuffix("data.txt")), "data.txt")
        has(server.run("cat data.txt", language="bash"), "two", "[exit 0]")
        result = server.call("run_code", code="from PIL import Image; Image.new('L', (9, 9))")
        same([block["type"] for block in result["content"]], ["image", "text"])


def advice():
    with Server(memory_mb=128) as server:
        for language, code, wanted in [
            ("python", "open('/tmp/kern-closed', 'w')", FILES),
            ("python", "open('/workspace/kern-missing')", FILES),
            ("sh", "echo a >/workspace/kern-missing/a", FILES),
            ("node", "require('fs').writeFileSync('/tmp/kern-closed', '')", FILES),
            ("python", "import tempfile; open(tempfile.gettempdir() + '/a')", "a new, empty $TMPDIR"),
            ("python", "import os; open(os.path.abspath('a'))", None),
            ("python", "import socket; socket.create_server(('127.0.0.1', 0))", "No port can be listened on"),
            ("sh", "python3 -m http.server -b 127.0.0.1 0", "No port can be listened on"),
            ("node", "require('net').createServer().listen(0, '127.0.0.1')", "No port can be listened on"),
            ("sh", "cat /proc/self/status; exit 1", "Only the first process"),
            ("sh", "no-such-program", "ask the user to install it"),
            (
                "python",
                "import time; b = b'x' * (300 << 20); time.sleep(20)",
                "chunks, and use smaller types.",
            ),
        ]:
            given = hints(server.run(code, failed=True, language=language))
            same((code, len(given)), (code, bool(wanted)))
            has("".join(given), wanted or "")


main(globals())
