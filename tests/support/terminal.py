"""usage: terminal.py KEYS COMMAND...

Runs COMMAND on a pty of 31x97, and types KEYS once it has shown "ready". Prints what it showed, how it ended, and
whether it left the terminal's mode as it found it.
"""

import os
import pty
import signal
import sys
import termios

pid, master = pty.fork()
if pid == 0:
    termios.tcsetwinsize(0, (31, 97))
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a suite that runs in the background has it ignored
    os.execvp(sys.argv[2], sys.argv[2:])

cooked = termios.ECHO | termios.ICANON
shown, keys = b"", os.fsencode(sys.argv[1])
try:
    while chunk := os.read(master, 4096):
        shown += chunk
        if keys and b"ready" in shown:
            os.write(master, keys)
            keys = b""
except OSError:
    pass
code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
print(shown.decode(errors="replace"))
print(f"[signal {-code}]" if code < 0 else f"[exit {code}]")
print("[mode restored]" if termios.tcgetattr(master)[3] & cooked == cooked else "[mode changed]")
