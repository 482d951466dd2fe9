"""usage: protocol.py SCENARIO. The messages, and the life of the server."""

import json
import os
import signal
import subprocess

from wire import (
    META,
    PATIENCE,
    REVISIONS,
    SLEEP,
    Gate,
    Server,
    eventually,
    has,
    main,
    pgrep,
    same,
    sleepers,
    text_of,
)


def revisions():
    for revision in REVISIONS:
        with Server(revision=revision, prewarm=0) as server:
            modern = revision == "2026-07-28"
            listed = server.ask("tools/list")["result"]
            same(
                [tool["name"] for tool in listed["tools"]],
                ["run_code", "write_file", "edit_file", "read_file", "list_files"],
            )
            ran = server.call("run_code", code="echo 42", language="sh")
            same(text_of(ran), "42\n[exit 0]")
            same([result.get("resultType") for result in (listed, ran)], ["complete" if modern else None] * 2)
            same(("ttlMs" in listed, "cacheScope" in listed), (modern, modern))
            if not modern:
                same(
                    (server.hello["protocolVersion"], server.hello["serverInfo"]["name"]),
                    (revision, "kern-sandbox"),
                )
                same(server.ask("ping")["result"], {})
            bad = server.ask("tools/call", name="run_code", arguments={"code": "1", "language": "cobol"})
            if revision < "2025-11-25":
                same(bad["error"]["code"], -32602)
            else:
                assert bad["result"]["isError"]
            has(json.dumps(bad), "language must be python, bash, sh, node or typescript")
    with Server(revision="2099-01-01") as server:
        same(server.hello["protocolVersion"], "2025-11-25")
    with Server(revision="2026-07-28") as server:
        found = server.ask("server/discover")["result"]
        same((sorted(found["supportedVersions"]), found["capabilities"]), (REVISIONS, {"tools": {}}))
        error = server.ask("tools/list", _meta={META + "protocolVersion": "2099-01-01"})["error"]
        same(error["code"], -32022)
        same(error["data"], {"supported": found["supportedVersions"], "requested": "2099-01-01"})
        same(server.ask("tools/list", _meta={META + "clientCapabilities": None})["error"]["code"], -32602)


def bad_messages():
    def request(method, params=None, asked=7):
        return {"jsonrpc": "2.0", "id": asked, "method": method, "params": params}

    with Server() as server:
        for message, asked, code in [
            (b"{nope", None, -32700),
            (b'"\xff"', None, -32700),
            (b"[" * 1000, None, -32700),
            (b'{"a":"' + b"x" * (33 << 20) + b'"}', None, -32600),
            (request("ping", {"a": [0] * 100000}), 7, -32600),
            (b"42", None, -32600),
            ([request("ping")], None, -32600),
            ({"id": 7, "method": "ping"}, 7, -32600),
            (request(5), 7, -32600),
            (request("ping", asked=None), None, -32600),
            (request("ping", asked=[1]), None, -32600),
            (request("resources/list", asked="a\0é"), "a\0é", -32601),
            (request("tools/call", [], asked=2**70), 2**70, -32602),
            (request("tools/call", {"name": "rm"}), 7, -32602),
            (request("tools/call", {"name": "run_code", "arguments": "1"}), 7, -32602),
            (request("tools/list", {"cursor": "x"}), 7, -32602),
        ]:
            server.send(message)
            same(server.reply_to(asked)["error"]["code"], code)
        server.send(b"\r\n")
        server.send({"jsonrpc": "2.0", "id": 1, "result": {}})
        server.notify("no/such")
        server.notify("tools/call", name="write_file", arguments={"path": "a", "content": ""})
        server.cancel("no such call")
        has(server.text("list_files"), "no files")
        for tool, arguments, part in [
            ("run_code", {}, "needs the argument 'code'"),
            ("run_code", {"code": 1}, "code must be a string"),
            ("run_code", {"code": "1", "timeout_s": 0}, "above 0"),
            ("run_code", {"code": "1", "argv": ["true"]}, "it takes code, language, timeout_s"),
            ("write_file", {"path": "a", "content": None}, "needs the argument 'content'"),
            ("read_file", {"path": "a\0b"}, "must be a path"),
        ]:
            has(server.text(tool, failed=True, **arguments), part)
        big = "#" * (3 << 20) + "\nprint(1)"
        same(server.run(big, language=None, timeout_s=None), "1\n[exit 0]")


def batches():
    call = {"name": "run_code", "arguments": {"code": "echo 1", "language": "sh"}}
    with Server(revision="2025-03-26") as server:
        server.send([{"jsonrpc": "2.0", "method": "notifications/initialized"}])
        server.send([])
        same(server.reply_to(None)["error"]["code"], -32600)
        server.send(
            [
                {"jsonrpc": "2.0", "id": "run", "method": "tools/call", "params": call},
                {"jsonrpc": "2.0", "id": "dropped", "method": "tools/call", "params": call},
                {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "dropped"}},
                {"jsonrpc": "2.0", "id": "ping", "method": "ping"},
                1,
            ]
        )
        replies = {reply["id"]: reply for reply in server.receive()}
        same(set(replies), {"run", "ping", None})
        same(text_of(replies["run"]["result"]), "1\n[exit 0]")


def order():
    with Server() as server:
        server.run("", language="sh")
        asked = [
            server.start_call("write_file", path="a", content="1"),
            server.start_call("run_code", code="sleep 0.2; cat a a >b", language="sh"),
            server.start_call("read_file", path="b"),
        ]
        same([text_of(server.reply_to(each)["result"]) for each in asked][::2], ["wrote a", "11"])


def cancel():
    with Server() as server:
        running = server.start_call("run_code", {"progressToken": "p"}, code=SLEEP)
        waiting = server.start_call("run_code", code="open('ran', 'w')")
        eventually(sleepers)
        same(server.ask("ping")["result"], {})
        while not any("running for" in note["params"]["message"] for note in server.notifications):
            server.notifications.append(server.next_line())
        same({note["params"]["progressToken"] for note in server.notifications}, {"p"})
        server.cancel(str(running))
        server.cancel(waiting)
        server.ask("ping")
        assert sleepers()
        server.cancel(running)
        has(server.text("list_files"), "no files")
        same(server.run("1"), "[result]\n1\n[exit 0]")
        same(sleepers(), [])


def slow_pull():
    gate = Gate()
    with Server(image=f"127.0.0.1:{gate.port}/kern/small") as server:
        has(server.description(), "/kern/small")
        assert gate.reached.wait(PATIENCE)
        dropped = server.start_call("run_code", code="touch ran", language="sh")
        same(server.text("write_file", path="a", content="1"), "wrote a")
        same(server.ask("ping")["result"], {})
        cell = server.cell()
        server.cancel(dropped)
        server.ask("ping")
        gate.opened.set()
        same(server.run("ls", language="sh"), "a\n[exit 0]")
        same(server.cell(), cell)


def slow_setup():
    gate = Gate()
    setup = f"wget -q -O /done http://127.0.0.1:{gate.port}/v2/"
    with Server(
        "--setup-network", "host", image=os.environ["REGISTRY"] + "/kern/small", setup=setup
    ) as server:
        assert gate.reached.wait(PATIENCE)
        dropped = server.start_call("run_code", {"progressToken": 5}, code="", language="sh")
        reports = [server.next_line()["params"] for _ in range(2)]
        same([(report["progressToken"], report["progress"]) for report in reports], [(5, 1), (5, 2)])
        has(reports[1]["message"], "getting the image ready", "setting up ")
        fetching = pgrep("-f", f"^{setup}")
        server.cancel(dropped)
        has(server.text("list_files"), "no files")
        assert fetching and pgrep("-f", f"^{setup}") == fetching
        gate.opened.set()
        same(server.run("cat /done", language="sh"), "{}\n[exit 0]")


def failed_start():
    with Server(setup="echo 'no such package' >&2; exit 3") as server:
        for _ in range(2):
            text = server.run("1", failed=True)
            has(text, "no such package", "changing the code will not help")
            has(text.splitlines()[-1], "[exit 1, sandbox fault: startup_failed: ")
        same(server.text("write_file", path="a", content=""), "wrote a")
    with Server(image=os.environ["REGISTRY"] + "/kern/absent") as server:
        has(server.run("1", failed=True).splitlines()[-1], "sandbox fault: startup_failed: ", "kern/absent")


def endings():
    def hang_up(process):
        process.stdin.close()

    for end, code in [(hang_up, 0), (subprocess.Popen.terminate, 143), (subprocess.Popen.kill, -9)]:
        server = Server()
        asked = server.start_call("run_code", code=SLEEP)
        eventually(sleepers)
        end(server.process)
        same(server.process.wait(PATIENCE), code)
        if code == 0:
            has(server.reply_to(asked)["error"]["message"], "the input ended")
        if code != -9:
            same((sleepers(), os.listdir(os.environ["TMPDIR"])), ([], []))
        eventually(lambda: not sleepers())

    # The reader dies, and something else keeps the input open.
    process = subprocess.Popen(
        ["kern", "mcp", "host"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    )
    call = {"name": "run_code", "arguments": {"code": SLEEP}}
    process.stdin.write(
        json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}).encode() + b"\n"
    )
    eventually(sleepers)
    process.stdout.close()
    same((process.wait(PATIENCE), sleepers()), (0, []))

    gate = Gate()
    with Server(image=f"127.0.0.1:{gate.port}/kern/small"):
        assert gate.reached.wait(PATIENCE)
    same(os.listdir(os.environ["TMPDIR"]), [])


def dead_cell():
    os.makedirs("work/data")
    os.mkdir("secret")
    with Server("-v", "work/data:/data", kernel=1, workspace="work") as server:
        server.run("x = 1; open('kept', 'w').close()")
        asked = server.start_call("run_code", code=SLEEP)
        eventually(sleepers)
        os.kill(server.cell(), signal.SIGKILL)
        has(
            text_of(server.reply_to(asked)["result"]),
            "variables and imports are gone",
            "sandbox fault: killed: ",
        )
        eventually(lambda: not sleepers())
        same(server.run("x = open('kept')"), "[exit 0]")

        server.run("rmdir data; ln -s ../secret data", language="sh")
        cell = server.cell()
        os.kill(cell, signal.SIGKILL)
        eventually(lambda: not os.path.exists(f"/proc/{cell}"))
        has(
            server.run("open('/data/planted', 'w')", failed=True),
            "Python was restarted",
            "startup_failed",
        )
        same(os.listdir("secret"), [])


main(globals())
