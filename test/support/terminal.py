"""Types at an interactive bash: terminal.py suspend|background|ahead COMMAND"""
import os
import pty
import re
import select
import subprocess
import sys
import time

scene, command = sys.argv[1:]
shell, terminal = pty.fork()
if shell == 0:
    os.environ.update(PS1="$ ", TERM="dumb", HISTFILE="/dev/null")
    os.execvp("bash", ["bash", "--norc", "--noediting", "-ib"])
screen = ""


def type_in(text):
    os.write(terminal, text.encode())


def expect(pattern):
    global screen
    while not (found := re.search(pattern, screen, re.S)):
        assert select.select([terminal], [], [], 20)[0], f"no {pattern!r} in {screen!r}"
        screen += os.read(terminal, 4096).decode()
    screen = screen[found.end():]


def await_ranks(stopped):
    deadline = time.monotonic() + 20
    mark = f"STARTED_BY_TEST={os.environ['STARTED_BY_TEST']}".encode()
    while True:
        pids = subprocess.run(["pgrep", "-x", "misbehave"], capture_output=True, text=True).stdout
        states = [open(f"/proc/{pid}/stat").read().split()[2] for pid in pids.split()
                  if mark in open(f"/proc/{pid}/environ", "rb").read().split(b"\0")]
        if [state == "T" for state in states] == [stopped] * 2:
            return
        assert time.monotonic() < deadline, f"the ranks' states are {states}"
        time.sleep(0.05)


if scene == "suspend":
    type_in(command + "\n")
    expect("waits.*waits")
    type_in("\x1a")
    expect("Stopped")
    await_ranks(stopped=True)
    type_in("fg; echo status $?\n")
    await_ranks(stopped=False)
    type_in("\x03")
    expect("status 130")
elif scene == "background":
    type_in(command + " &\n")
    expect("Stopped")
    type_in("echo shell read $((1 + 1))\n")
    expect("shell read 2")
    type_in("fg; echo status $?\nhello\n")
    expect("rank read hello.*status 0")
else:
    type_in(command + " &\n")
    expect("Done")
    type_in(command + "\necho typed ahead $((1 + 1))\n")
    expect("typed ahead 2")
type_in("exit\n")
os.waitpid(shell, 0)
