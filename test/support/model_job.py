"""Makes a random job from a seed, for model.py, together with what it gives in one local directory.

A job is a script, which does file operations itself and starts steps, some in the background. A step
is a few rounds with a barrier between them, and in a round its ranks work side by side.

Each operation is done in a local directory as soon as it has been chosen. That gives the expected
results, and lets the next operation be chosen among files that exist. For that one order to stand
for all, an operation is admitted only if it commutes with all that may run at the same time. So
each has a footprint: the things that it uses, and how.

    ("name", folder, name)   READ by every path through it. CHANGE; or, if no more than a regular
                             file is there before and after, PUT or REMOVE
    ("entries", folder)      READ by a listing; ADD by any change of a name in it
    ("data", file)           READ or CHANGE, perhaps of a range of bytes; ADD for a line of a log
    ("size", file)           with its time: ADD by any write; READ by stat; CHANGE by utime
    ("mode", file)           READ or CHANGE; USE by a read or a write
    ("locks", file)          CHANGE

Under copies, two nodes are apart from the start of a step to its end, barriers or not. Operations
of theirs that do not commute, or that both write one file, conflict. Most seeds admit no conflict.
The others admit those that copies can notice, which are those in which a file's contents are used.
"""
import os
import random
import stat

from model_actor import Actor, filling

NODES = (0, 1, 2)
READ, CHANGE, PUT, REMOVE, ADD, USE = "read", "change", "put", "remove", "add", "use"
EVERYWHERE = (0, 1 << 62)
NAMES = "abcdef"
LOGS = ("log.0", "log.1")
COUNTERS = ("counter.fcntl", "counter.flock")
WEIGHTS = {
    "create": 8, "create_new": 2, "append": 5, "write": 6, "truncate": 3, "read": 12,
    "map_read": 4, "map_write": 5, "log": 3, "count": 3, "stat": 4, "list": 3, "readlink": 1,
    "rename": 7, "chmod": 3, "utime": 2, "link": 2, "symlink": 2, "mkdir": 3, "rmdir": 2,
    "unlink": 4, "hold": 3, "release": 2,
}  # fmt: skip
CREATING = ("create", "append", "log", "count")
TAGGED = (*CREATING, "create_new", "write", "map_write", "held_write")

# How two operations of nodes that are apart go together.
HARMLESS, NOTICED, UNNOTICED = range(3)


class Unsuitable(Exception):
    """The operation that was tried is not to be part of the job."""


class Footprint:
    def __init__(self, kind, node):
        self.kind, self.node = kind, node
        self.uses = []
        self.leaves = []  # for each path, its last name and the file that has it, if any

    def use(self, thing, how, span=EVERYWHERE):
        self.uses.append((thing, how, span))

    def meetings(self, other):
        for thing, how, span in self.uses:
            for other_thing, other_how, other_span in other.uses:
                if thing == other_thing:
                    yield thing, how, other_how, span[0] < other_span[1] and other_span[0] < span[1]

    def commutes_with(self, other):
        return all(
            not overlap or USE in (how, other_how) or how == other_how in (READ, ADD)
            for _, how, other_how, overlap in self.meetings(other)
        )

    def after(self, earlier):
        """What it means for copies if this operation misses an earlier one of another node."""
        meetings = self.meetings(earlier)
        return max((self.weigh(*meeting[:3]) for meeting in meetings), default=HARMLESS)

    def weigh(self, thing, how, earlier):
        if thing[0] == "data":
            return HARMLESS if how == earlier == READ else NOTICED
        if thing[0] == "mode" and CHANGE in (how, earlier):
            return NOTICED if USE in (how, earlier) else UNNOTICED
        if thing[0] == "mode" or how == earlier in (READ, ADD):
            return HARMLESS
        if thing[0] == "name" and thing == self.leaves[0][0]:
            if self.kind in CREATING and earlier != CHANGE:
                return NOTICED
            if self.kind == "read" and earlier == REMOVE:
                return NOTICED
        return UNNOTICED


class Job:
    """Must be made with an empty folder as the current one, which it leaves as the job should.

    inputs       the files that every node has at the start, by path
    script       (number, operation), where ("start", STEP) and ("wait", STEP) are operations too
    steps        (nodes, rounds, written): a round has a list of (number, operation) for each node,
                 and `written` has the paths at which each node may leave something of its own
    operations   by number: (actor, step or None, operation, result). The number is also the tag
    conflicts    the pairs of operations that conflict under copies
    """

    def __init__(self, seed, copies):
        self.dice = random.Random(seed)
        self.copies = copies
        self.may_conflict = copies and self.dice.random() < 0.45
        self.script, self.steps, self.operations, self.conflicts = [], [], [], []
        self.pins = {}  # keeps inode numbers from being used again, so that they name files
        self.running = {}  # by step that has not been waited for: its (number, footprint)
        self.holds = {}  # by handle: (file, footprint)
        self.linked, self.changed_while_linked = set(), set()
        self.focus = "a"
        # Each seed has tastes of its own, so that rare operations are common in some.
        self.weights = [weight * self.dice.choice((0.2, 1, 1, 4)) for weight in WEIGHTS.values()]
        self.make_inputs()
        self.make_script()
        for pin in self.pins.values():
            os.close(pin)

    # The shape of the job

    def make_inputs(self):
        paths = self.dice.sample(["a", "b", "c", "f/a", "f/b"], self.dice.randint(1, 5))
        self.inputs = {path: filling(9000 + n, self.size()) for n, path in enumerate(paths)}
        put_inputs(".", self.inputs)
        self.input_files = {self.identify(path) for path in paths}

    def make_script(self):
        script = Actor("script")
        for _ in range(self.dice.randint(2, 4)):
            self.script += self.some_operations(script, 0, None, [], [], self.dice.randint(0, 6))
            self.script.append((None, ("start", len(self.steps))))
            self.make_step()
            for step in list(self.running):
                if self.dice.random() < 0.7:
                    self.wait(step)
        self.script += self.some_operations(script, 0, None, [], [], 3)
        for step in list(self.running):
            self.wait(step)
        self.script += self.some_operations(script, 0, None, [], [], 5)
        self.script += self.release_all(script, None)

    def wait(self, step):
        self.script.append((None, ("wait", step)))
        del self.running[step]

    def make_step(self):
        step = len(self.steps)
        nodes = sorted(self.dice.sample(NODES, self.dice.choice((1, 2, 2, 3, 3))))
        actors = {node: Actor(f"step{step}.node{node}") for node in nodes}
        rounds, earlier = [], []
        if self.dice.random() < 0.25:  # all ranks keep one file open
            self.focus = self.path("file")
            rounds.append({n: self.some_operations(actors[n], n, step, [], earlier, 1, "hold") for n in nodes})
        for _ in range(self.dice.randint(1, 6)):
            rounds.append(self.make_round(step, actors, earlier))
        rounds.append({node: self.release_all(actors[node], step) for node in nodes})
        written = {node: written_paths(rounds, node) if self.copies else [] for node in nodes}
        self.steps.append((nodes, rounds, written))
        self.running[step] = earlier

    def make_round(self, step, actors, earlier):
        """Adds to `earlier`. In some rounds all ranks crowd on one log, counter or page."""
        operations, beside = {node: [] for node in actors}, []
        self.focus = self.path("file")
        kind, count = None, self.dice.randint(1, 4) * len(actors)
        if self.dice.random() < 0.25:
            kind, count = self.dice.choice(("log", "count", "map_write", "write")), 6 * len(actors)
        for _ in range(count):
            node = self.dice.choice(list(actors))
            operations[node] += self.some_operations(actors[node], node, step, beside, earlier, 1, kind)
        return operations

    def some_operations(self, actor, node, step, beside, earlier, count, kind=None):
        """`beside` has the footprints of this round, and `earlier` those of this whole step."""
        chosen = []
        for _ in range(4 * count):
            try:
                operation = self.choose(actor, kind)
                footprint = self.footprint(operation, node)
                self.admit(operation, footprint, beside, earlier)
            except Unsuitable:
                continue
            beside.append(footprint)
            earlier.append((len(self.operations), footprint))
            chosen.append(self.do(actor, step, operation))
            self.remember(actor, operation, footprint)
            if len(chosen) == count:
                break
        return chosen

    def do(self, actor, step, operation):
        self.operations.append((actor.name, step, operation, actor.do(operation)))
        return len(self.operations) - 1, operation

    def release_all(self, actor, step):
        for handle in actor.held:
            del self.holds[handle]
        return [self.do(actor, step, ("release", handle, not self.copies)) for handle in list(actor.held)]

    # Choosing an operation

    def size(self):
        return self.dice.randint(12, self.dice.choices((60, 9000, 300_000), (12, 7, 1))[0])

    def existing(self, kind):
        test = {"file": os.path.isfile, "folder": os.path.isdir, "link": os.path.islink}
        paths = [path for path in walk(".") if path not in LOGS + COUNTERS]
        return [path for path in paths if kind == "any" or test[kind](path)]

    def path(self, kind):
        """Mostly that of something of this kind. A "new" one may exist too."""
        if kind == "file" and self.dice.random() < 0.4:
            return self.focus
        if kind != "new" and self.dice.random() < 0.9 and (paths := self.existing(kind)):
            return self.dice.choice(paths)
        folders = self.existing("folder" if self.dice.random() < 0.95 else "any")
        return os.path.join(self.dice.choice(["", "", *folders]), self.dice.choice(NAMES))

    def span(self, path):
        """(size, offset) within the file, and often in its first page."""
        length = os.path.getsize(path) if os.path.isfile(path) else 0
        if length == 0:
            raise Unsuitable
        offset = self.dice.randrange(min(length, self.dice.choice((4096, length))))
        return min(self.dice.choice((1, 16, 16, self.size())), length - offset), offset

    def choose(self, actor, kind):
        dice, tag = self.dice, len(self.operations)
        crowded = kind is not None
        if not kind and actor.held and dice.random() < 0.4:
            kind = dice.choice(("held_read", "held_write", "held_flock", "held_lock"))
        kind = kind or dice.choices(list(WEIGHTS), self.weights)[0]
        if kind.startswith("held_") or kind == "release":
            return kind, *self.choose_for_handle(actor, kind, tag)
        file = self.focus if crowded else self.path("file")
        new = self.path("new")
        arguments = {
            "create": lambda: (dice.choice((file, new)), tag, self.size()),
            "create_new": lambda: (new, tag, self.size()),
            "append": lambda: (dice.choice((file, file, new)), tag, self.size()),
            "write": lambda: (file, tag, *dice.choice((self.span(file), (self.size(), self.size())))),
            "truncate": lambda: (file, dice.choice((0, self.size()))),
            "read": lambda: dice.choice(
                [(file,)] * 4 + [(dice.choice(LOGS + COUNTERS),), (file, self.size(), dice.randrange(60))]
            ),
            "map_read": lambda: (file, *self.span(file), dice.choice((1, 2))),  # shared, private
            "map_write": lambda: (file, tag, *self.span(file), dice.random() < 0.2),
            "log": lambda: (dice.choice(LOGS), tag),
            "count": lambda: (dice.choice(COUNTERS), tag),
            "stat": lambda: (dice.choice((file, self.path("any"))),),
            "list": lambda: (dice.choice((".", self.path("folder"))),),
            "readlink": lambda: (self.path("link"),),
            "rename": lambda: (dice.choice((file, self.path("any"), self.path("folder"))), new),
            "chmod": lambda: (self.path("any"), dice.choice((0o300, 0o444, 0o555, 0o600, 0o644, 0o755))),
            "utime": lambda: (file, dice.randrange(3)),
            "link": lambda: (file, new),
            "symlink": lambda: (new, dice.choice((file, self.path("any")))),
            "mkdir": lambda: (new,),
            "rmdir": lambda: (self.path("folder"),),
            "unlink": lambda: (dice.choice((file, self.path("any"))),),
            "hold": lambda: (file, tag, dice.choice((("O_RDONLY",), ("O_RDWR",), ("O_RDWR", "O_APPEND")))),
        }
        return kind, *arguments[kind]()

    def choose_for_handle(self, actor, kind, tag):
        # A lock on a copy excludes nobody, and leaves nothing to notice.
        if not actor.held or (self.copies and kind.endswith("lock")):
            raise Unsuitable
        dice = self.dice
        return dice.choice(list(actor.held)), *{
            "held_read": (),
            "held_write": (tag, self.size()),
            "held_flock": (dice.choice(("LOCK_EX", "LOCK_SH", "LOCK_UN")),),
            "held_lock": (dice.choice(("F_WRLCK", "F_RDLCK", "F_UNLCK")), dice.randrange(4), dice.randrange(4)),
            "release": (not self.copies,),
        }[kind]

    # Its footprint

    def identify(self, path):
        number = os.lstat(path).st_ino
        if number not in self.pins:
            self.pins[number] = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        return number

    def resolve(self, footprint, path, follow):
        """Walks a path as the kernel does. Returns the last name that it came to, and the file and
        the mode that this has; those are None and 0 if the path leads nowhere."""
        folder, rest = ".", path.split("/")
        for _ in range(30):
            name = ("name", self.identify(folder), rest.pop(0))
            here = os.path.join(folder, name[2])
            footprint.use(name, READ)
            mode = os.lstat(here).st_mode if os.path.lexists(here) else 0
            if stat.S_ISLNK(mode) and (rest or follow):
                rest = os.readlink(here).split("/") + rest
            elif rest and stat.S_ISDIR(mode):
                folder = here
            else:
                file = self.identify(here) if mode and not rest else None
                footprint.leaves.append((None if rest else name, file))
                return footprint.leaves[-1] + (mode if file else 0,)
        raise Unsuitable

    def footprint(self, operation, node):
        kind, target, *arguments = operation
        footprint = Footprint(kind, node)
        if isinstance(target, int):
            self.use_handle(footprint, self.holds[target][0])
        elif kind in ("rename", "link", "symlink", "mkdir", "rmdir", "unlink", "create_new"):
            self.use_names(footprint, target, arguments)
        else:
            self.use_file(footprint, target, arguments)
        return footprint

    def use_handle(self, footprint, file):
        footprint.leaves.append((None, file))
        if footprint.kind == "held_read":
            use_data(footprint, file, READ)
        elif footprint.kind == "held_write":
            use_data(footprint, file, CHANGE)
        else:
            footprint.use(("locks", file), CHANGE)

    def use_names(self, footprint, path, arguments):
        kind = footprint.kind
        name, file, mode = self.resolve(footprint, path, follow=False)
        regular = stat.S_ISREG(mode)
        if kind == "link":
            if not regular:
                raise Unsuitable
            footprint.use(("size", file), READ)
            footprint.use(("mode", file), READ)
        else:
            change_name(footprint, name, file, REMOVE if regular and kind in ("rename", "unlink") else CHANGE)
        if kind in ("rename", "link"):
            name, file, mode = self.resolve(footprint, arguments[0], follow=False)
            change_name(footprint, name, file, PUT if regular and (stat.S_ISREG(mode) or not file) else CHANGE)

    def use_file(self, footprint, path, arguments):
        kind = footprint.kind
        name, file, mode = self.resolve(footprint, path, follow=kind not in ("stat", "readlink"))
        if path in LOGS + COUNTERS:  # these keep their names, and whoever comes first makes them
            footprint.uses.clear()
            footprint.use(name, READ if kind == "read" else ADD)
            footprint.use(("data", path), READ if kind == "read" else ADD)
            if kind != "read":
                footprint.use(("entries", name[1]), ADD)
        elif file is None:
            if kind in CREATING:
                change_name(footprint, name, None, PUT)
        elif kind == "list":
            footprint.use(("entries", file), READ)
        elif kind == "stat":
            footprint.use(("size", file), READ)
            footprint.use(("mode", file), READ)
        elif kind == "chmod":
            footprint.use(("mode", file), CHANGE)
        elif stat.S_ISREG(mode) and kind != "readlink":
            self.use_contents(footprint, file, os.path.getsize(path), arguments)
        elif kind in ("hold", "utime"):
            raise Unsuitable

    def use_contents(self, footprint, file, length, arguments):
        kind = footprint.kind
        if kind == "hold":
            # An input that is open for reading stays the node's own copy.
            if arguments[1] == ("O_RDONLY",) and file in self.input_files and not self.copies:
                raise Unsuitable
            if self.copies:
                use_data(footprint, file, CHANGE)
        elif kind in ("utime", "truncate"):
            # A truncation that changes nothing sets the time on some file systems only.
            if kind == "truncate" and arguments[0] == length:
                raise Unsuitable
            footprint.use(("size", file), CHANGE)
            use_data(footprint, file, CHANGE)
        elif kind in ("read", "map_read"):
            size, offset = arguments[:2] or (EVERYWHERE[1], 0)
            use_data(footprint, file, READ, (offset, offset + size))
        elif kind in ("write", "map_write") and sum(arguments[1:3]) <= length:
            use_data(footprint, file, CHANGE, (arguments[2], sum(arguments[1:3])))
        else:
            use_data(footprint, file, CHANGE)

    # Whether it fits

    def admit(self, operation, footprint, beside, earlier):
        background = [entry for entries in self.running.values() for entry in entries]
        at_once = [other for other in beside if other.node != footprint.node]
        if not all(map(footprint.commutes_with, at_once + [other for _, other in background])):
            raise Unsuitable
        if not self.copies:
            return
        holds = [(handle, hold[1]) for handle, hold in self.holds.items()]
        weights = [
            (footprint.after(other), number)
            for number, other in background + earlier + holds
            if other.node != footprint.node
        ]
        weights.append((self.weigh_links(footprint), len(self.operations)))
        if max(weights)[0] > (NOTICED if self.may_conflict else HARMLESS):
            raise Unsuitable
        if footprint.kind in ("rename", "unlink") and any(self.is_held(file) for _, file in footprint.leaves):
            raise Unsuitable
        if footprint.kind == "rename" and self.has_held_file(operation[1]):
            raise Unsuitable
        self.conflicts += [(number, len(self.operations)) for weight, number in weights if weight]

    def is_held(self, file):
        return any(file == hold[0] for hold in self.holds.values())

    def has_held_file(self, folder):
        paths = walk(".", folder) if os.path.isdir(folder) else []
        return any(self.is_held(os.lstat(path).st_ino) for path in paths)

    def weigh_links(self, footprint):
        """Hard links become separate files, of which only a change of contents is noticed."""
        files = [file for _, file in footprint.leaves if file in self.linked]
        if not files:
            return HARMLESS
        if footprint.kind in ("chmod", "utime", "truncate") or (len(files) == 2 and files[0] == files[1]):
            return UNNOTICED
        if footprint.kind in ("rename", "unlink") and self.changed_while_linked.intersection(files):
            return UNNOTICED
        return NOTICED if footprint.kind in TAGGED else HARMLESS

    def remember(self, actor, operation, footprint):
        kind, file = operation[0], footprint.leaves[0][1]
        if kind == "link":
            self.linked.add(file)
        elif kind in TAGGED and file in self.linked:
            self.changed_while_linked.add(file)
        elif kind == "release":
            del self.holds[operation[1]]
        elif kind == "hold" and operation[2] in actor.held:
            # While a file is open it cannot move, though its mode can.
            lasting = Footprint(kind, footprint.node)
            lasting.uses = [use for use in footprint.uses if use[0][0] in ("name", "data")]
            self.holds[operation[2]] = (file, lasting)


def use_data(footprint, file, how, span=EVERYWHERE):
    footprint.use(("data", file), how, span)
    footprint.use(("mode", file), USE)
    if how != READ:
        footprint.use(("size", file), ADD)


def change_name(footprint, name, file, how):
    if name is not None:
        footprint.use(name, how)
        footprint.use(("entries", name[1]), ADD)
        if file is not None and footprint.kind in ("rmdir", "rename"):
            footprint.use(("entries", file), READ)


def written_paths(rounds, node):
    """Only a regular file that the node has written in this step is sure to be its own to read."""
    paths = {}
    for operations in rounds:
        for _, (kind, path, *arguments) in operations[node]:
            if kind in TAGGED and isinstance(path, str):
                paths[path] = True
            elif kind in ("rename", "unlink") and paths.pop(path, False) and kind == "rename":
                paths[arguments[0]] = True
    return list(paths)


def walk(top, folder=""):
    for entry in sorted(os.scandir(os.path.join(top, folder)), key=lambda entry: entry.name):
        yield os.path.join(folder, entry.name)
        if entry.is_dir(follow_symlinks=False):
            yield from walk(top, os.path.join(folder, entry.name))


def put_inputs(top, inputs):
    for path, data in inputs.items():
        os.makedirs(os.path.dirname(os.path.join(top, path)), exist_ok=True)
        with open(os.path.join(top, path), "wb") as file:
            file.write(data)
