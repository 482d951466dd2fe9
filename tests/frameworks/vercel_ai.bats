#!/usr/bin/env bats
# kern-sandbox/ai, as npm packs it, beside the real Vercel AI SDK. The tests themselves are in vercel_ai/.

load ../support/helpers

APP=$BATS_FILE_TMPDIR/app

# An application that has installed both packages.
setup_file() {
    [ "$PASS" != once ] && [ -d "$TOOLS/vercel-ai" ] || return 0
    export PATH=$TOOLS/vercel-ai/bin:$PATH SMALL
    local package=$BATS_FILE_TMPDIR/package
    mkdir -p "$APP/node_modules/kern-sandbox" "$package"
    cp -r "$BATS_TEST_DIRNAME"/../../{lib,scripts} "$package"
    # Without the script that would build a binary into it, so that it uses the kern under test.
    jq 'del(.scripts)' "$BATS_TEST_DIRNAME/../../package.json" >"$package/package.json"
    rm -rf "$package/lib/bindings/node/bin"
    npm pack --offline --silent --no-update-notifier --pack-destination "$APP" "$package"
    tar -xzf "$APP"/kern-sandbox-*.tgz -C "$APP/node_modules/kern-sandbox" --strip-components 1
    ln -s "$TOOLS"/vercel-ai/node_modules/* "$APP/node_modules"
    cp "$BATS_TEST_DIRNAME"/vercel_ai/* "$APP"
}

# passes FILE: every test in it does, and no private workspace is left.
passes() {
    mkdir tmp
    run env TMPDIR="$PWD/tmp" node --test-reporter=tap "$APP/$1"
    is "$status" 0
    has "$output" "ok 1 "
    is "$(ls -A tmp)" ""
}

@test "vercel ai: run and spawn" {
    needs vercel-ai
    passes commands.test.mjs
}

@test "vercel ai: the file calls" {
    needs vercel-ai
    passes files.test.mjs
}

@test "vercel ai: whole agent turns with a scripted model" {
    needs vercel-ai
    passes agent.test.mjs
}

@test "vercel ai: a strict TypeScript program compiles against both packages and runs, as a module and as CommonJS" {
    needs vercel-ai
    cd "$APP"
    cp consumer.mts consumer.cts
    node_modules/typescript/bin/tsc --strict --module nodenext --target es2022 --types node consumer.mts consumer.cts
    for program in consumer.mjs consumer.cjs; do
        is "$(node "$program")" "hello true"
    done
}
