"""The script and the ranks of a job that model.py has made, and the file operations that they do.

    model_actor.py CONTROL          is the job's script
    model_actor.py CONTROL STEP     is a rank of that step; there is one on each of the step's nodes

CONTROL is a folder outside the working directory. It holds the job, the FIFOs of the barriers, and
a record from each actor of what its operations returned. This file is started some ten times for a
seed, so it imports little.
"""
import errno
import fcntl
import marshal
import mmap
import os
import sys

ALL = 1 << 24  # more than any file holds
LONG_AGO = 1_000_000_000  # utime sets times just after this one
LINE = 32  # the length of a counter's lines


def mark(tag):
    """Stands for one operation in a file. A mark that is partly overwritten is no other's mark."""
    return b"<%d:%d>" % (tag, tag)


def filling(tag, size):
    return (mark(tag) * (size // len(mark(tag)) + 1))[:size]


def in_any_order(path, data):
    """Several actors add lines to a log or a counter at once. Only each one's own order is fixed."""
    if not path.startswith(("log.", "counter.")):
        return data
    return b"".join(sorted(data.splitlines(True), key=lambda line: line.split(b" ")[0]))


def describe(path):
    """Type and mode, and for a file its size and any time that utime has set."""
    status = os.lstat(path)
    mode = oct(status.st_mode)
    if not mode.startswith("0o10"):
        return (mode,)
    return mode, status.st_size, status.st_mtime_ns if status.st_mtime < 1.1 * LONG_AGO else "new"


def read_unnoticed(path):
    """Leaves the access time alone, from which the launcher may learn that a node has read a file."""
    with open(os.open(path, os.O_RDONLY | os.O_NOATIME | os.O_NOFOLLOW), "rb") as file:
        return file.read()


class Opened:
    def __init__(self, path, flags):
        self.fd = os.open(path, flags, 0o666)

    def __enter__(self):
        return self.fd

    def __exit__(self, *_):
        os.close(self.fd)


class Actor:
    """Every method but `do` is an operation. One that writes takes a tag, which is its alone."""

    def __init__(self, name):
        self.name = name
        self.held = {}

    def do(self, operation):
        try:
            return getattr(self, operation[0])(*operation[1:])
        except OSError as error:
            return errno.errorcode[error.errno]

    def line(self, tag):
        return b"%s %s" % (self.name.encode(), mark(tag))

    def create(self, path, tag, size):
        with Opened(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as fd:
            return os.write(fd, filling(tag, size))

    def create_new(self, path, tag, size):
        with Opened(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as fd:
            return os.write(fd, filling(tag, size))

    def append(self, path, tag, size):
        with Opened(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND) as fd:
            return os.write(fd, filling(tag, size))

    def write(self, path, tag, size, offset):
        with Opened(path, os.O_WRONLY) as fd:
            return os.pwrite(fd, filling(tag, size), offset)

    def truncate(self, path, size):
        with Opened(path, os.O_WRONLY) as fd:
            os.ftruncate(fd, size)

    def read(self, path, size=ALL, offset=0):
        with open(path, "rb") as file:
            return in_any_order(path, os.pread(file.fileno(), size, offset))

    # A map is made only within the file. A copy that is out of date may be shorter, and is then
    # read or written without one.
    def map_read(self, path, size, offset, flags):
        with Opened(path, os.O_RDONLY) as fd:
            if os.fstat(fd).st_size < offset + size:
                return os.pread(fd, size, offset)
            with mmap.mmap(fd, offset + size, flags, mmap.PROT_READ) as view:
                return view[offset:]

    def map_write(self, path, tag, size, offset, sync):
        with Opened(path, os.O_RDWR) as fd:
            if os.fstat(fd).st_size < offset + size:
                return os.pwrite(fd, filling(tag, size), offset)
            with mmap.mmap(fd, offset + size) as view:
                view[offset:] = filling(tag, size)
                if sync:
                    view.flush()
            return size

    def log(self, path, tag):
        with Opened(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND) as fd:
            return os.write(fd, self.line(tag) + b"\n")

    def count(self, path, tag):
        """The first line is the count, and each increment puts a line where the count says."""
        lock = fcntl.flock if path == "counter.flock" else fcntl.lockf
        with Opened(path, os.O_RDWR | os.O_CREAT) as fd:
            lock(fd, fcntl.LOCK_EX)
            count = int(os.pread(fd, LINE, 0) or b"0") + 1
            os.sched_yield()
            os.pwrite(fd, b"%-*d\n" % (LINE - 1, count), 0)
            return os.pwrite(fd, b"%-*s\n" % (LINE - 1, self.line(tag)), count * LINE)

    def hold(self, path, handle, flags):
        self.held[handle] = os.open(path, getattr(os, flags[0]) | getattr(os, flags[-1]))

    def held_read(self, handle):
        return os.pread(self.held.get(handle, -1), ALL, 0)

    def held_write(self, handle, tag, size):
        return os.write(self.held.get(handle, -1), filling(tag, size))

    def held_flock(self, handle, kind):
        fcntl.flock(self.held.get(handle, ALL), getattr(fcntl, kind) | fcntl.LOCK_NB)

    def held_lock(self, handle, kind, start, length):
        """A lock of the open file, since closing any other descriptor would drop a process's."""
        import struct

        request = struct.pack("hhqqi4x", getattr(fcntl, kind), os.SEEK_SET, start, length, 0)
        fcntl.fcntl(self.held.get(handle, ALL), fcntl.F_OFD_SETLK, request)

    def release(self, handle, unlock):
        """FUSE tells its server of a last close only later, so locks are given up first."""
        if unlock:
            self.held_flock(handle, "LOCK_UN")
            self.held_lock(handle, "F_UNLCK", 0, 0)
        os.close(self.held.pop(handle, -1))

    def list(self, path):
        return sorted(name for name in os.listdir(path) if not name.startswith(".htmpirun"))

    def utime(self, path, seconds):
        os.utime(path, ns=((LONG_AGO + seconds) * 10**9 + seconds,) * 2)

    def symlink(self, path, target):
        os.symlink(target, path)

    stat = staticmethod(describe)
    chmod, link, mkdir, readlink = os.chmod, os.link, os.mkdir, os.readlink
    rename, rmdir, unlink = os.rename, os.rmdir, os.unlink


class Record:
    """Is written as the actor goes, since the launcher may end the actor at any time."""

    def __init__(self, control, name):
        self.actor = Actor(name)
        self.fd = os.open(f"{control}/record.{name}", os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def add(self, key, value):
        os.write(self.fd, marshal.dumps((key, value)))

    def do(self, number, operation):
        self.add(number, self.actor.do(operation))


def run_rank(control, job, step):
    node = int(os.environ["HTMPI_NODE"])
    nodes, rounds, written = job["steps"][step]
    record = Record(control, f"step{step}.node{node}")
    fifos = {other: os.open(f"{control}/barrier.{step}.{other}", os.O_RDWR) for other in nodes}
    own = fifos.pop(node)
    for operations in rounds:
        for fifo in fifos.values():
            os.write(fifo, b".")
        for _ in fifos:
            os.read(own, 1)
        for number, operation in operations[node]:
            record.do(number, operation)
    for path in written[node]:
        try:
            record.add(("version", step, node, path), read_unnoticed(path))
        except OSError:
            pass


def run_script(control, job):
    """After a step has failed, it only waits for those that run."""
    record = Record(control, "script")
    running, failure = {}, 0
    for number, item in job["script"]:
        if item[0] == "wait" and item[1] in running:
            status = os.waitstatus_to_exitcode(os.waitpid(running.pop(item[1]), 0)[1])
            record.add(("status", item[1]), status)
            failure = failure or status
        elif failure:
            continue
        elif item[0] == "start":
            nodes = ",".join(map(str, job["steps"][item[1]][0]))
            command = [job["launcher"], "--nodes", nodes, "--exact", "--ranks-per-node", "1"]
            command += [*job["actor"], str(item[1])]
            running[item[1]] = os.posix_spawn(command[0], command, os.environ)
        else:
            record.do(number, item)
    return failure


def main(control, step=None):
    os.umask(0o022)
    with open(f"{control}/job", "rb") as file:
        job = marshal.loads(file.read())
    return run_script(control, job) if step is None else run_rank(control, job, int(step))


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]) or 0)
