#!/usr/bin/env bats
# kern-mcp. The scenarios are in tests/mcp.
load support/helpers

MCP=$BATS_TEST_DIRNAME/mcp

# scenario FILE NAME: with a TMPDIR of its own, in which leftovers show.
scenario() {
    mkdir tmp
    TMPDIR=$PWD/tmp /usr/bin/python3 -B "$MCP/$1.py" "$2" 3>&-
}

@test "mcp: every revision is spoken in its own way" {
    scenario protocol revisions
}

@test "mcp: a bad message gets the proper error, and the server goes on" {
    scenario protocol bad_messages
}

@test "mcp: a batch is answered in one line" {
    scenario protocol batches
}

@test "mcp: calls that are sent at once take effect in order" {
    scenario protocol order
}

@test "mcp: during a call it reports progress, answers pings, and cancels without a reply" {
    scenario protocol cancel
}

@test "mcp: a pull holds up only run_code, and goes on when that is cancelled" {
    fresh_store
    scenario protocol slow_pull
}

# bats test_tags=once
@test "mcp: a set-up reports progress, and goes on when a call is cancelled" {
    fresh_store
    scenario protocol slow_setup
}

# bats test_tags=once
@test "mcp: a failed set-up or pull is the sandbox's fault, and says why" {
    fresh_store
    scenario protocol failed_start
}

@test "mcp: however the client goes, the box stops and the server exits" {
    fresh_store
    scenario protocol endings
}

@test "mcp: a kern-cell that dies is replaced, with the volumes that it had" {
    scenario protocol dead_cell
}

@test "mcp: the text is cleaned, labelled and cut, and says what to do next" {
    scenario tools text
}

@test "mcp: the file tools reach the workspace and nothing else" {
    scenario tools files
}

@test "mcp: a file is edited exactly, and read by its lines" {
    scenario tools edits
}

@test "mcp: in a repository, deletions show, and .git is spoken of only where it explains a failure" {
    scenario tools repository
}

@test "mcp: in a project's draft the client sees the changes, and a person applies them" {
    scenario tools draft
}

# bats test_tags=once
@test "mcp: charts and image files come back as images that a model can take" {
    scenario tools images
}

# bats test_tags=once
@test "mcp: no reply has a million bytes, and images are shrunk to fit" {
    scenario tools large_replies
}

@test "mcp: every name that is listed can be read" {
    scenario tools odd_names
}

# bats test_tags=once
@test "mcp: a kernel keeps its variables, and the model hears when it has not" {
    scenario tools kernel
}

# bats test_tags=once
@test "mcp: variables and flags take effect, and messages name the one that was used" {
    scenario tools settings
}

@test "mcp: a server is started, reached from the host, read and stopped" {
    scenario lasting web_server
}

@test "mcp: a process is fed through a pipe or a terminal" {
    scenario lasting feeding
}

# bats test_tags=once
@test "mcp: a process's output is cleaned and bounded, and is read between calls" {
    scenario lasting output
}

# bats test_tags=once
@test "mcp: a call that waits for a process holds up no other, and can be cancelled" {
    scenario lasting blocking
}

# bats test_tags=once
@test "mcp: a wrong use of the process tools says what is wrong" {
    scenario lasting mistakes
}

@test "mcp: a process that passes the memory cap ends alone, and the model hears why" {
    scenario lasting memory
}

@test "mcp: in a sandbox that lasts, the file tools take any path" {
    scenario lasting files
}

@test "mcp: however the client goes, no process, port or file of a lasting sandbox is left" {
    fresh_store
    scenario lasting endings
}

@test "mcp: a lasting sandbox whose kern-cell dies keeps its workspace, and says what is gone" {
    fresh_store
    scenario lasting dead_cell
}

@test "mcp: a named sandbox is started or joined, and outlives the connection" {
    fresh_store
    scenario lasting named
}

@test "mcp: a bad setting is one line, before anything is made" {
    mkdir tmp
    export TMPDIR=$PWD/tmp
    while IFS='|' read -r part setting; do
        refuses 2 "$part" env KERN_MCP_WORKSPACE=work "KERN_MCP_$setting" kern mcp </dev/null
    done <<'END'
KERN_MCP_MEMORY_MB must be a number|MEMORY_MB=1G
KERN_MCP_TIMEOUT must be|TIMEOUT=0
KERN_MCP_PREWARM must be|PREWARM=-1
KERN_MCP_KERNEL 'maybe'|KERNEL=maybe
KERN_MCP_EGRESS 'https://a.test'|EGRESS=https://a.test
malformed image reference|IMAGE=Python
refused to mount /etc|WORKSPACE=/etc
refused to mount|WORKSPACE=.ssh/new
did not fill in|WORKSPACE=${workspaceFolder}/a
END
    refuses 2 "KERN_MCP_EGRESS and --network" env KERN_MCP_EGRESS=a.test kern mcp --network host </dev/null
    refuses 2 "follows the image" kern mcp host python3 </dev/null
    is "$(find . -mindepth 1 -type d)" ./tmp
    refuses 0 "KERN_MCP_MEMORY is not a setting" env KERN_MCP_MEMORY=1 kern mcp host </dev/null
}

# bats test_tags=once
@test "mcp: the official Python client does an analysis, runs a server, and connects in every revision" {
    needs mcp-python
    "$TOOLS/mcp-python/bin/python" -B "$MCP/official_client.py" 3>&-
}

# bats test_tags=once
@test "mcp: the official Node client does an analysis, and no reply overflows its buffer" {
    needs mcp-node
    NODE_PATH=$TOOLS/mcp-node/node_modules node "$MCP/official_client.cjs" 3>&-
}

# bats test_tags=once
@test "mcp: the manual's settings for each client start a server" {
    local page=$BATS_TEST_DIRNAME/../man/kern-mcp.1.md count=0
    while read -r server; do
        # ssh hands its words to a shell as they are.
        line=$(jq -r '[(.env // {} | to_entries[] | "\(.key)=\(.value | @sh)"), "kern",
            (.command as $by | .args[(.args | index("mcp")):][] | if $by == "ssh" then . else @sh end)] | join(" ")' \
            <<<"${server//\/mnt\/c/$PWD}")
        reply=$(HOME=$PWD/home sh -c "$line" <<<'{"jsonrpc":"2.0","id":1,"method":"tools/list"}')
        has "$reply" "a folder of the user's"
        has "$reply" "pip install pandas matplotlib"
        count=$((count + 1))
    done < <(awk '/^```/ { inside = /json/; next } inside' "$page" | jq -c '(.mcpServers // .context_servers).kern')
    is "$count $(echo home/* Users/you/*)" "4 home/kern-workspace Users/you/kern-workspace"
}
