# shellcheck shell=bash
# shellcheck disable=SC2154 # from bats's "run"
# For the suites of the Python adapters, which test the package as pip installs it.

# For setup_file.
install_package() {
    KERN_PREBUILT=$(command -v kern) python3 -m pip install -q --no-index --no-build-isolation --no-cache-dir \
        --target "$BATS_FILE_TMPDIR/site" "$BATS_TEST_DIRNAME/../.."
    export PYTHONPATH=$BATS_FILE_TMPDIR/site PYTHONDONTWRITEBYTECODE=1
    export LANGSMITH_TRACING=false LANGCHAIN_TRACING_V2=false OTEL_SDK_DISABLED=true LOGFIRE_SEND_TO_LOGFIRE=false
}

# passes TOOL PYTEST_ARGS...: with no case skipped. The counts are shown.
passes() {
    PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 run "$TOOLS/$1/bin/python" -m pytest -q --tb=short -ra --disable-warnings --durations 4 -p no:cacheprovider \
        --basetemp "$BATS_TEST_TMPDIR/pytest" "${@:2}" 3>&-
    echo "# ${lines[-1]}" >&3
    is "$status" 0 && lacks "${lines[-1]}" skipped
}
