"""LangChain's code tool and shell policy under Landlock."""

import os
import subprocess

import kern_sandbox as kern
from kern_sandbox.langchain import kern_code_tool, kern_execution_policy

import test_agents
from support import Case


class CodeTool(Case):
    def test_it_describes_the_box_and_runs_code(self):
        tool = kern_code_tool(isolation="landlock", kernel=True, timeout_s=120)
        self.assertRegex(tool.description, r"working directory.*There is no /workspace.*\$TMPDIR")
        self.assertIn("a.txt", tool.invoke("n = open('a.txt', 'w').write('abc')"))
        self.assertRegex(tool.invoke("n * 14"), r"\b42\b")
        self.assertIn("There is no /workspace", tool.invoke("open('/tmp/a.txt', 'w')"))


class Shell(test_agents.Shell):
    """All that holds in a lasting box does here too, but for these."""

    def setUp(self):
        super().setUp()
        os.environ["KERN_ISOLATION"] = "landlock"

    def test_a_fault_is_reported_as_such_and_the_rest_of_the_command_is_dropped(self):
        oom = "echo kept >a; touch ~/b; printf partial; python3 -c 'import time; b = b\"x\" * (300 << 20); time.sleep(20)'\ntouch late"
        after = self.after_running_out_of_memory(oom, "echo $A $(cat a; ls; ls ~)")
        self.assertEqual(after, "again kept a")

    def test_the_policy_sets_the_root_the_network_and_the_user(self):
        policy = kern_execution_policy(network_enabled=True)
        said = self.talk(policy, f"touch {self.dir}/new 2>/dev/null; echo $?; {self.connect_to_the_host()}")
        self.assertEqual(said, ["1\n0"])

    def test_a_shell_that_cannot_start_says_why(self):
        del os.environ["KERN_ISOLATION"]
        self.assertRaisesRegex(
            kern.SandboxError, "user namespace", kern_execution_policy, isolation="landlock", user=1
        )
        policy = kern_execution_policy(isolation="landlock")
        self.assertRaisesRegex(
            kern.SandboxError, "has no /bin/none", self.talk, policy, shell_command="/bin/none"
        )
        subprocess.run(["git", "init", "-q", self.workspace], check=True)
        self.assertRaisesRegex(kern.MountRefused, "allow_git_writes", self.talk, policy)
        policy = kern_execution_policy(isolation="landlock", allow_git_writes=True)
        self.assertEqual(self.talk(policy, "touch a; git add a; git ls-files"), ["a"])
