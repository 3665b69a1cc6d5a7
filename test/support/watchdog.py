"""Ends a test that runs for longer than its limit, so that it fails by name and the run goes on.

    watchdog.py bats JOURNAL               started once for each file, by time_limit.bash
    watchdog.py cmocka SECONDS PROGRAM     runs the program, with that limit on each of its tests

When time is up, the watchdog lists what the test has started and kills it. Then it signals the
test's own process, which reports the failure and runs its teardown. The teardown has a limit too.
The watchdog prints TAP.
"""

import os
import re
import select
import signal
import subprocess
import sys
import time

TICK = 0.1
LEAST_TEARDOWN_SECONDS = 60
# A process that is overdue so many times in a row is killed: once for the test, once for its
# teardown, and once more.
LAST_STRIKE = 3


def read(pid, name):
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""


def send(pid, number):
    try:
        os.kill(pid, number)
    except OSError:
        pass


def say(line):
    os.write(1, os.fsencode(line + "\n"))


class Process:
    def __init__(self, pid):
        fields = read(pid, "stat").rpartition(b")")[2].split()
        self.pid = pid
        self.is_alive = bool(fields) and fields[0] != b"Z"
        self.parent, self.session, self.start = [int(fields[i]) if fields else 0 for i in (1, 3, 19)]


def image(pid):
    """What a process has in common with the copies that it forks."""
    return read(pid, "cmdline"), read(pid, "environ")


class Test:
    """A process that runs a test. The programs that it starts inherit MARK, a NAME=VALUE."""

    def __init__(self, pid, name, mark, seconds, spares_daemons=False):
        self.process = Process(pid)
        self.image = image(pid)
        self.name = name
        self.mark = os.fsencode(mark)
        self.seconds = seconds
        self.spares_daemons = spares_daemons
        self.restart_clock()

    def restart_clock(self):
        self.since = time.monotonic()
        self.strikes = 0

    def is_running(self):
        now = Process(self.process.pid)
        return now.is_alive and now.start == self.process.start

    def has_started(self, other):
        """Tells even of a process that has lost its parent."""
        if self.spares_daemons and other.session != os.getsid(0):
            return False
        command, variables = image(other.pid)
        return self.mark in variables.split(b"\0") or (variables and (command, variables) == self.image)

    def descendants(self):
        everyone = [Process(int(name)) for name in os.listdir("/proc") if name.isdigit()]
        everyone = [p for p in everyone if p.is_alive and p.pid != os.getpid()]
        found = {p.pid for p in everyone if self.has_started(p)}
        if self.is_running():
            found.add(self.process.pid)
        while True:
            children = {p.pid for p in everyone if p.parent in found}
            if children <= found:
                return found - {self.process.pid}
            found |= children

    def kill_descendants(self):
        """All are stopped first, so that none forks behind our back."""
        stopped = set()
        running = self.descendants()
        while running:
            for pid in running:
                send(pid, signal.SIGSTOP)
            stopped |= running
            running = self.descendants() - stopped
        for pid in sorted(stopped):
            command = b" ".join(read(pid, "cmdline").replace(b"\0", b" ").split())
            say(f"#   killed {pid}: {command.decode(errors='replace'):.150}")
        for pid in stopped:
            send(pid, signal.SIGKILL)

    def end_if_overdue(self, number):
        """The test's process is stopped meanwhile, or we could kill what its teardown starts."""
        seconds = max(self.seconds, LEAST_TEARDOWN_SECONDS) if self.strikes else self.seconds
        if time.monotonic() - self.since < seconds:
            return
        self.strikes += 1
        say(f"# {self.name} has not ended within {seconds} s")
        send(self.process.pid, signal.SIGSTOP)
        self.kill_descendants()
        if self.strikes == LAST_STRIKE:
            say(f"not ok 0 {self.name} had to be killed")
            number = signal.SIGKILL
        send(self.process.pid, number)
        send(self.process.pid, signal.SIGCONT)
        self.since = time.monotonic()


def watch_bats(path):
    """A line of the journal is a shell's process id, limit, mark and name, with tabs between them.

    The first shell is the file's. Its clock runs only while no test does: in setup_file and
    teardown_file. Its daemons are spared, since one of them takes the pool down.
    """
    with open(path) as journal:
        file = test = None
        while not file or file.is_running():
            for line in journal.readlines():
                pid, seconds, mark, name = line.rstrip("\n").split("\t")
                if not test or test.process.pid != int(pid):
                    test = Test(int(pid), name, mark, int(seconds), spares_daemons=not file)
                    file = file or test
                    file.restart_clock()
                test.seconds = int(seconds)
            if test is not file and test.is_running():
                test.end_if_overdue(signal.SIGUSR2)
                file.restart_clock()
            else:
                file.end_if_overdue(signal.SIGUSR2)
            time.sleep(TICK)
    # bats would wait for any that holds its output.
    file.kill_descendants()


def run_cmocka(seconds, program):
    """cmocka takes SIGSYS for a crash of the current test, and goes on with the next one."""
    mark = f"{os.getpid()}.{time.time_ns()}"
    variables = dict(os.environ, CMOCKA_MESSAGE_OUTPUT="TAP", WATCHED_BY=mark)
    child = subprocess.Popen([program], stdout=subprocess.PIPE, env=variables)
    test = Test(child.pid, f"the next test of {program}", f"WATCHED_BY={mark}", seconds)
    output = child.stdout.fileno()
    while True:
        has_ended = child.poll() is not None
        text = os.read(output, 65536) if select.select([output], [], [], TICK)[0] else b""
        sys.stdout.buffer.write(text)
        sys.stdout.buffer.flush()
        if re.search(rb"^(not )?ok ", text, re.MULTILINE):
            test.restart_clock()
        if has_ended:
            test.kill_descendants()
            if not text:
                return int(child.returncode != 0)
        else:
            test.end_if_overdue(signal.SIGSYS)
            if not text:
                time.sleep(TICK / 10)  # it may have closed its output


if sys.argv[1] == "bats":
    watch_bats(sys.argv[2])
else:
    sys.exit(run_cmocka(int(sys.argv[2]), sys.argv[3]))
