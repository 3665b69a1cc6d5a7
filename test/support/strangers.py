"""Crowds the sockets that a test's own launcher listens on with wrong, idle and oversized callers.

    strangers.py PID CROWDED RUNNING AGAIN

Creates CROWDED after a first round, waits for RUNNING, makes a second round and creates AGAIN.
Fails if a wrong caller is not hung up on.
"""
import os
import pathlib
import signal
import socket
import sys
import time

GREETING = b"htmpirn\x01" + bytes(32)
WRONG = [
    b"GET / HTTP/1.1\r\n" + b"x" * 100,
    b"htmpirn\x7f" + bytes(32),
    GREETING + bytes(24) + bytes(4) + bytes(17),
    GREETING + bytes(24) + b"\xff" * 4 + bytes(17),
]


def listeners(pid):
    own = set()
    for fd in pathlib.Path(f"/proc/{pid}/fd").iterdir():
        try:
            own.add(os.readlink(fd))
        except FileNotFoundError:
            pass
    for line in open("/proc/net/unix"):
        fields = line.split()
        if len(fields) == 8 and fields[3] == "00010000" and f"socket:[{fields[6]}]" in own:
            yield socket.AF_UNIX, "\0" + fields[7][1:]
    for table in pathlib.Path("/proc/net").glob("tcp*"):
        for fields in map(str.split, table.open()):
            if fields[3] == "0A" and f"socket:[{fields[9]}]" in own:
                yield socket.AF_INET, ("127.0.0.1", int(fields[1].split(":")[1], 16))


def call(family, address):
    caller = socket.socket(family)
    caller.connect(address)
    return caller


def crowd(found):
    for listener in found:
        for words in WRONG:
            with call(*listener) as caller:
                caller.sendall(words)
                while caller.recv(4096):
                    pass
    return [call(*listener) for listener in found for _ in range(300)]


def main(pid, crowded, running, again):
    signal.alarm(60)
    while len(found := list(listeners(pid))) < 3:
        time.sleep(0.02)
    idle = crowd(found)
    pathlib.Path(crowded).touch()
    while not os.path.exists(running):
        time.sleep(0.02)
    idle.clear()
    found = list(listeners(pid))
    assert all(family == socket.AF_UNIX for family, _ in found), "the TCP port is still open"
    crowd(found)
    pathlib.Path(again).touch()


main(*sys.argv[1:])
