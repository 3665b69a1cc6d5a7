"""A stand-in for the starters' Chirp proxies and the shadow behind them, for jobs of more nodes than
a test pool has slots. Like the shadow it serves one call at a time.

    chirp_server.py ADDRESS CONFIG_FILE [busy|silent|newer]

Writes CONFIG_FILE, for _CONDOR_CHIRP_CONFIG, once it listens. On SIGTERM it prints the number of
calls in all, and the most on one connection. A busy one answers every call about a file with "try
again", a silent one never answers, and a newer one raises the version in an invitation.
"""
import asyncio
import collections
import os
import resource
import signal
import sys

files = {}
calls = collections.Counter()
mood = sys.argv[3] if len(sys.argv) > 3 else None
VERSION_AT = 13  # after the attempt, "1", and an empty error


async def answer(words, reader, writer):
    match words:
        case [b"get_job_attr", b"JobCurrentStartDate"]:
            return b"1\n1"
        case [b"get_job_attr", _]:
            return b"9\nUNDEFINED"
        case [b"getfile" | b"putfile", *_] if mood in ("busy", "silent"):
            open("stalled", "w").close()
            return b"-11\n" if mood == "busy" else b""
        case [b"getfile", path] if path in files and mood == "newer":
            newer = files[path][:VERSION_AT] + b"\1\1\1\1" + files[path][VERSION_AT + 4 :]
            return b"%d\n%s" % (len(newer), newer)
        case [b"getfile", path] if path in files:
            return b"%d\n%s" % (len(files[path]), files[path])
        case [b"putfile", path, _, b"0"]:
            files.pop(path, None)
        case [b"putfile", path, _, size]:
            writer.write(b"0\n")
            files[path] = await reader.readexactly(int(size))
            return size + b"\n"
        case [b"unlink", path] if path in files:
            del files[path]
        case [b"getfile" | b"unlink" | b"stat", _]:
            return b"-3\n"
    return b"0\n"


async def serve(reader, writer):
    caller = object()
    try:
        while line := await reader.readline():
            calls[caller] += 1
            writer.write(await answer(line.split(), reader, writer))
    except ConnectionError:
        pass
    writer.close()


async def main(address, config):
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    server = await asyncio.start_server(serve, address, 0, backlog=4096)
    with open(config + ".new", "w") as file:
        print(address, server.sockets[0].getsockname()[1], "cookie", file=file)
    os.rename(config + ".new", config)
    await stop.wait()
    print(calls.total(), max(calls.values(), default=0))


asyncio.run(main(*sys.argv[1:3]))
