#!/usr/bin/env bats
# The examples in the README and the manual that are marked "needs=TOOL".
# bats file_tags=once
load ../support/helpers
load ../support/examples

@test "the examples that need a framework do what their page says" {
    needs deepagents inspect pydantic-ai langchain openai-agents vercel-ai
    examples_of_every_page "$TOOLS"
}
