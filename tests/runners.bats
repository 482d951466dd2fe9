#!/usr/bin/env bats
# The in-box runners, on the oldest, Debian's and the newest interpreters. They are no C, so one pass is enough.
# shellcheck disable=SC2153,SC2154 # set by the helpers
# bats file_tags=once

load support/helpers
load support/cells

CASES=$BATS_TEST_DIRNAME/cases

judge() {
    "$CASES/judge.py" "$@" -- "$CASES/drive_cli.py"
}

# with TOOL: the settings that put it first on a box's PATH.
with() {
    jq -nc --arg dir "$(realpath "$TOOLS/$1/env")" \
        '{mounts: {($dir): ["/opt/tool", "ro"]}, env: {PATH: "/opt/tool/bin:/usr/bin:/bin"}}'
}

# Without the slow cases that no version bears on.
other_python() {
    judge --settings "$(with "$1")" --only '^(?!.*(pandas|Node|will not stop|long cell|bounded|mid-result|large))' \
        "$CASES"/{scripts,results,kernels,runners/python,runners/notebook}.toml
    "$CASES/runners/like_a_script.py" "$(with "$1")" cold
    # Only an interpreter of the image's own can be a template.
    tar -C "$TOOLS/$1/env/" --exclude '*.a' -cf tool.tar bin lib
    "$CASES/runners/like_a_script.py" "$(with "$1" | jq -c --arg image "$PYTHON" \
        '{$image, env: .env, setup: "mkdir /opt/tool && tar -C /opt/tool -xf tool.tar", setup_files: ["tool.tar"]}')" forked
}

@test "Debian's Python: a cell is like a script" {
    judge "$CASES"/runners/{host,python,notebook}.toml
    "$CASES/runners/like_a_script.py" {} forked
}

@test "so it is with no template" {
    judge --settings '{"warm": false}' "$CASES"/runners/python.toml
    "$CASES/runners/like_a_script.py" '{"warm": false}' cold
}

@test "the runner's modules, each by itself" {
    needs python-3.8
    for python in python3 "$TOOLS/python-3.8/bin/python3"; do
        PYTHONPATH=$BATS_TEST_DIRNAME/../lib/runner/in_box "$python" -B "$BATS_TEST_DIRNAME/runner/test_modules.py" 3>&-
    done
}

@test "Python 3.8: a cell is like a script" {
    needs python-3.8
    other_python python-3.8
}

@test "the newest Python: a cell is like a script" {
    needs python-newest
    other_python python-newest
}

@test "Python 3.8 and the newest Python call tools, and help() shows them" {
    needs python-3.8 python-newest
    for tool in python-3.8 python-newest; do
        run env PYTHONPATH="$BATS_TEST_DIRNAME/../lib/bindings/python" python3 -B -c '
import json, sys, kern_sandbox
def add(a: int, b: int = 2) -> int: return a + b
code = "from kern.tools import add; help(add); print(add(40))"
print(kern_sandbox.run_code(code, image="host", tools={"add": add}, text=True, **json.loads(sys.argv[1])).text)' "$(with "$tool")"
        is "${lines[*]: -2}" "add(a: int, b: int = 2) -> int 42"
    done
}

@test "Node 18 and the newest Node run both kinds of module" {
    needs node-oldest node-current
    for tool in node-oldest node-current; do
        judge --settings "$(with "$tool")" --only '^(?!completed: (an|each))' "$CASES"/{runners/node,completed}.toml
        run env PYTHONPATH="$BATS_TEST_DIRNAME/../lib/bindings/python" python3 -B -c '
import json, sys, kern_sandbox
for start in "import { tools } from \"kern\"", "const { tools } = require(\"kern\")":
    code = start + "; tools.abs(-21).then(console.log)"
    print(kern_sandbox.run_code(code, language="node", image="host", tools={"abs": abs}, **json.loads(sys.argv[1])).stdout)' "$(with "$tool")"
        is "${lines[*]}" "21 21"
    done
}

@test "TypeScript runs where Node can strip types, and elsewhere says so" {
    needs node-oldest node-current
    ask_node() {
        { jq -c '{open: (. + {image: "host"})}' <<<"$(with "$1")" && code "$2" '{"language": "ts"}'; } | cells
    }
    ask_node node-current $'import type { Stats } from "node:fs"\nconst n: number = await 2\nconsole.log(n);\n(n as number) + 1'
    is "$(stream stdout) [$(stream stderr)] $(jq -r '.data // empty | .["text/plain"]' events)" "2 [] 3"
    ask_node node-current $'interface A { a: 1 }\nconst f = (a: A): void => { throw new Error("x") }; f(require("os"))'
    has "$(verdicts .error.traceback)" "__cell__.ts:2:35"
    ask_node node-oldest 'let n: number'
    has "$(verdicts '"\(.exit_code) \(.error.value)"')" "1 Node v18.20.5 cannot strip types"
}

@test "a language goes by its usual names" {
    for language in Python py shell javascript JS; do
        code '1 + 1' "{\"language\": \"$language\"}"
    done | cells host
    is "$(verdicts .exit_code | xargs) $(jq -r '.data // empty | .["text/plain"]' events | xargs)" "0 0 127 0 0 2 2 2 2"
}

with_libraries() {
    jq -nc --arg dir "$(realpath "$TOOLS/notebook/lib")" \
        '{mounts: {($dir): ["/opt/lib", "ro"]}, env: {PYTHONPATH: "/opt/lib"}, timeout_s: 200}'
}

@test "libraries that expect a notebook give results" {
    needs notebook
    judge --settings "$(with_libraries)" "$CASES/runners/libraries.toml"
}

@test "a model reads a styled frame as a table, and hears that a Plotly figure has no picture" {
    needs notebook
    {
        jq -c '{open: (. + {image: "host"})}' <<<"$(with_libraries)"
        code 'import pandas as pd, plotly.express as px
px.bar(x=[1], y=[2]).show()
frame = pd.DataFrame({"share": [0.5, 0.25]}, pd.MultiIndex.from_product([["a<b"], ["x", "y"]]))
frame.style.format("{:.0%}").format_index(escape="html").highlight_max()' '{"text": {"style": "mcp"}}'
    } | cells
    has "$(verdicts .text)" "which has no picture; to see one, draw it with matplotlib"
    has "$(verdicts .text)" $'[result]\n| | | share\n| a<b | x | 50%\n| | y | 25%\n'
    code 'from IPython.display import display' '{"text": {"style": "mcp"}}' | cells "$PYTHON"
    has "$(verdicts .text)" "is built in and needs no import"
}

@test "%pip runs the pip of the cell's own Python" {
    code '%pip --version' | cells "$PYTHON"
    has "$(stream stdout)" "(python 3.11)"
}

@test "pip adds a package midway" {
    judge --image "$PYTHON" "$CASES/runners/pip.toml"
}

@test "for a model, a huge chart and huge pictures come at 2,000 pixels, in their own proportions" {
    jq -Rsc '{code: ., timeout_s: 120, text: {style: "mcp"}}' <<'END' | kern cell host >events
import matplotlib.pyplot as plt
from PIL import Image
import io

class Photo:
    def _repr_jpeg_(self):
        Image.new("L", (1000, 4000)).save(data := io.BytesIO(), "jpeg")
        return data.getvalue()

display(Image.new("L", (4000, 400)), Photo())
figure = plt.figure(figsize=(800, 80))
line = figure.add_artist(plt.Line2D([0, 1.5], [0, 1.5]))
END
    run -0 /usr/bin/python3 -c '
import base64, io, json, sys
from PIL import Image
for image in json.loads(open("events").readlines()[-1])["images"]:
    print(image["mime"], *Image.open(io.BytesIO(base64.b64decode(image["data"]))).size)'
    is "${#lines[@]}: ${lines[0]}, ${lines[1]}" "3: image/png 2000 200, image/jpeg 500 2000"
    [[ ${lines[2]} =~ ^image/png\ (19..|2000)\ (19.|20.)$ ]]
}

@test "a list of preloads that is longer than a packet arrives whole" {
    jq -nc '{open: {image: "host", kernel: true, preload: ([range(5000) | "encodings.utf_8"] + ["colorsys"])}},
        {code: "import sys; print(\"colorsys\" in sys.modules)"}' | kern cell >events
    is "$(jq -j '.text // empty' events)" True
}
