"""Runs seeded random jobs on three nodes, and compares each with the same job in one local directory.

    model.py live|copy LAUNCHER FOLDER [--first SEED] [--seeds COUNT] [--files WAY] [--one-folder]

What every operation returned is compared, and so is node 0's tree at the end.

    live   They must be equal, and the job's status 0.
    copy   The same, unless nodes conflict in the job, or a link makes it seem so. Then it may instead
           fail with 125, if every version that a node wrote is in node 0's folder.

--files gives the launcher another way than the one that is judged, and --one-folder lets all nodes
share one folder; both are for testing this judge. A seed that fails is listed with its results, and
its files stay in FOLDER/SEED. The run stops after three of those. Needs root, for the nodes' host
names. model_job.py makes the jobs, and model_actor.py is their script and their ranks.
"""
import argparse
import collections
import contextlib
import marshal
import os
import py_compile
import re
import shlex
import shutil
import subprocess
import sys
import zlib

sys.dont_write_bytecode = True
import model_actor
from model_job import NODES, TAGGED, Job, put_inputs, walk

MARK = re.compile(rb"<(\d+):\1>")
RSH = '#!/bin/sh\nexec unshare --uts sh -c "hostname $1; exec $2 $3"\n'


def snapshot(top):
    """By path: what `stat` would say, and then the contents or the link's target."""
    tree = {}
    for path in walk(top):
        full = os.path.join(top, path)
        tree[path] = model_actor.describe(full)
        if os.path.islink(full):
            tree[path] += (os.readlink(full),)
        elif os.path.isfile(full):
            tree[path] += (model_actor.in_any_order(path, model_actor.read_unnoticed(full)),)
    return tree


def tags_in(data):
    return {int(tag) for tag in MARK.findall(data)} if isinstance(data, bytes) else set()


def brief(value):
    if isinstance(value, tuple):
        return " ".join(map(brief, value))
    if isinstance(value, bytes) and len(value) > 48:
        return f"[{len(value)} bytes, crc {zlib.crc32(value):08x}, tags {sorted(tags_in(value))}]"
    return str(value)


def contrast(expected, got):
    text = f"expected {brief(expected)}, got {brief(got)}"
    left, right = (value[-1] if isinstance(value, tuple) else value for value in (expected, got))
    if isinstance(left, bytes) and isinstance(right, bytes) and left != right:
        at = len(os.path.commonprefix([left, right]))
        text += f"; from byte {at}, {left[at:at + 24]} against {right[at:at + 24]}"
    return text


def write_program(path, text):
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o755), "w") as file:
        file.write(text)


class Trial:
    """One seed. Its folder has `local`, `nodes/N`, and `control` for all that is not the job's."""

    def __init__(self, options, seed):
        self.options, self.seed = options, seed
        self.top = f"{options.folder}/{seed}"
        self.control = f"{self.top}/control"
        self.folders = [f"{self.top}/nodes/{0 if options.one_folder else node}" for node in NODES]
        for folder in {self.control, f"{self.top}/local", *self.folders}:
            os.makedirs(folder)
        os.chdir(f"{self.top}/local")
        self.job = Job(seed, copies=options.way == "copy")
        os.chdir(options.folder)
        self.expected = snapshot(f"{self.top}/local")
        self.prepare()
        self.run()
        self.records = dict(self.read_records())
        self.home = snapshot(self.folders[0])

    def prepare(self):
        actor = [sys.executable, "-S", "-E", f"{self.options.folder}/actor.pyc", self.control]
        job = dict(script=self.job.script, steps=self.job.steps, launcher=self.options.launcher, actor=actor)
        with open(f"{self.control}/job", "wb") as file:
            marshal.dump(job, file)
        write_program(f"{self.control}/script", f"#!/bin/sh\nexec {shlex.join(actor)}\n")
        with open(f"{self.control}/contact", "w") as file:
            for node, host in zip(NODES, ("localhost", "one", "two")):
                print(node, host, 22, "me", self.folders[node], file=file)
        for folder in set(self.folders):
            put_inputs(folder, self.job.inputs)
        for step, (nodes, *_) in enumerate(self.job.steps):
            for node in nodes:
                os.mkfifo(f"{self.control}/barrier.{step}.{node}")

    def run(self):
        self.command = [
            "timeout", "--kill-after=5", os.environ.get("PATIENCE", "60"), self.options.launcher,
            "--contact-file", f"{self.control}/contact", "--rsh", f"{self.options.folder}/rsh",
            "--cpus", "2", "--bind", "none", "--mpi", "none",
            "--files", self.options.files or self.options.way, "--script", f"{self.control}/script",
        ]  # fmt: skip
        with open(f"{self.control}/output", "w+", errors="replace") as output:
            self.status = subprocess.call(
                self.command, cwd=self.folders[0], stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
            output.seek(0)
            self.output = output.read()

    def read_records(self):
        for name in os.listdir(self.control):
            if name.startswith("record."):
                # A job that fails can stop a rank in the middle of its last record.
                torn = contextlib.suppress(EOFError) if self.status else contextlib.nullcontext()
                with open(f"{self.control}/{name}", "rb") as file, torn:
                    while file.peek(1):
                        yield marshal.load(file)

    def differences(self):
        for number, (actor, _, operation, result) in enumerate(self.job.operations):
            got = self.records.get(number, "not done")
            if got != result:
                yield f"operation {number}, {actor}: {brief(operation)}: {contrast(result, got)}"
        for path in sorted({*self.expected, *self.home}):
            expected, got = self.expected.get(path, "nothing"), self.home.get(path, "nothing")
            if got != expected:
                yield f"at the end, {path}: {contrast(expected, got)}"

    def losses(self):
        """Versions are known by their tags, since a later step on the node may have added lines.

        Of a step that failed, each file must be at home as its rank left it. Of the script and of
        the other steps, all must be there that the job would never have overwritten."""
        at_home = [tags_in(entry[-1]) for entry in self.home.values()]
        to_last = set().union(*(tags_in(entry[-1]) for entry in self.expected.values()))
        written = collections.defaultdict(set)
        for number, (actor, step, operation, _) in enumerate(self.job.operations):
            if operation[0] not in TAGGED or not isinstance(self.records.get(number), int):
                continue
            if step is not None and self.records.get(("status", step)) != 0:
                written[actor].add(number)
            elif number in to_last and not any(number in tags for tags in at_home):
                yield f"what operation {number} wrote is not at home: {actor}: {brief(operation)}"
        for key, data in self.records.items():
            if isinstance(key, tuple) and key[0] == "version":
                _, step, node, path = key
                own = tags_in(data) & written[f"step{step}.node{node}"]
                if own and not any(own <= tags for tags in at_home):
                    yield f"node {node}'s {path} of step {step} is not at home: {brief(data)}"

    def blames_a_link(self):
        """Copies cannot always tell by which of its names a file was used, and then assume the worst."""
        names = {
            os.path.basename(path)
            for _, _, operation, result in self.job.operations
            if operation[0] in ("link", "symlink") and result is None
            for path in operation[1:3]
        }
        blamed = re.search(r"(?:read|contents to) ([\w/]+)[ ,;]", self.output)
        return self.options.way == "copy" and blamed and os.path.basename(blamed[1]) in names

    def faults(self):
        if self.status == 0:
            return list(self.differences())
        if self.status != 125 or not (self.job.conflicts or self.blames_a_link()):
            return [f"the status is {self.status}, and {len(self.job.conflicts)} operations conflict"]
        if "htmpirun: " not in self.output:
            return ["the job failed without a message"]
        return list(self.losses())

    def print_operation(self, indent, number):
        _, _, operation, result = self.job.operations[number]
        got = self.records.get(number, "not done")
        remark = "" if got == result else f"   BUT {brief(got)}"
        missed = sorted({earlier for earlier, later in self.job.conflicts if later == number})
        if missed:
            remark += "   (changes a hard link)" if missed == [number] else f"   (conflicts with {missed})"
        if operation[0] == "chmod":
            operation = (*operation[:2], oct(operation[2]))
        print(f"{number:5} {indent}{brief(operation)} -> {brief(result)}{remark}")

    def print_step(self, step):
        nodes, rounds, _ = self.job.steps[step]
        print(f"      start step {step} on nodes {nodes}")
        for operations in rounds:
            if any(operations.values()):
                print("          barrier")
            for node in nodes:
                for number, _ in operations[node]:
                    self.print_operation(f"    node {node}: ", number)

    def explain(self, faults):
        print(f"seed {self.seed} FAILED with status {self.status}; its files are in {self.top}")
        print(*(f"  {fault}" for fault in faults[:12]), sep="\n")
        print(f"  command: {shlex.join(self.command)}\n  output: {self.output.strip()}")
        print(f"  inputs: {', '.join(f'{path} {brief(data)}' for path, data in self.job.inputs.items())}")
        for number, item in self.job.script:
            if item[0] == "start":
                self.print_step(item[1])
            elif item[0] == "wait":
                print(f"      wait for step {item[1]} -> {self.records.get(('status', item[1]), 'not done')}")
            else:
                self.print_operation("", number)
        print(*(f"  at home: {path} {brief(entry)}" for path, entry in self.home.items()), sep="\n", flush=True)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("way", choices=("live", "copy"))
    parser.add_argument("launcher", type=os.path.abspath)
    parser.add_argument("folder", type=os.path.abspath)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=25)
    parser.add_argument("--files")
    parser.add_argument("--one-folder", action="store_true")
    return parser.parse_args()


def main():
    options = parse_options()
    os.umask(0o022)
    os.makedirs(options.folder, exist_ok=True)
    py_compile.compile(model_actor.__file__, f"{options.folder}/actor.pyc", doraise=True)
    write_program(f"{options.folder}/rsh", RSH)
    tally = collections.Counter()
    for seed in range(options.first, options.first + options.seeds):
        shutil.rmtree(f"{options.folder}/{seed}", ignore_errors=True)
        trial = Trial(options, seed)
        tally["free"] += not trial.job.conflicts
        if faults := trial.faults():
            trial.explain(faults)
            tally["wrong"] += 1
        else:
            shutil.rmtree(trial.top)
            tally[trial.status] += 1
        if tally["wrong"] == 3:
            break
    summary = f"{options.way}: {tally[0]} seeds equal, {tally[125]} failed with 125, {tally['wrong']} wrong"
    print(summary + (f"; {tally['free']} had no conflict" if options.way == "copy" else ""))
    return 1 if tally["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
