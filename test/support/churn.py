"""Changes or describes the current directory, for tests of a job's files.

    churn.py change SEED    makes, rewrites, renames and deletes things at random
    churn.py list           prints all that a user could see of it
"""
import hashlib
import os
import pathlib
import random
import shutil
import stat
import sys


def paths():
    found = sorted(pathlib.Path().rglob("*"))
    return [path for path in found if not path.parts[0].startswith(".htmpirun-")]


def is_folder(path):
    return path.is_dir() and not path.is_symlink()


def remove(path):
    shutil.rmtree(path) if is_folder(path) else path.unlink(missing_ok=True)


def change(dice):
    everything = paths()
    folders = [pathlib.Path(), *filter(is_folder, everything)]
    files = [path for path in everything if stat.S_ISREG(path.lstat().st_mode)]
    new = dice.choice(folders) / dice.choice(["a", "b", "c d", "e\n", "é", ".f", "-g"])
    old = dice.choice(everything) if everything else None
    match dice.randrange(11):
        case 0 | 1 | 2:
            remove(new)
            new.write_bytes(dice.randbytes(dice.choice([0, 1, 5, 5, 61440, 200000])))
        case 3:
            remove(new)
            new.mkdir()
        case 4:
            remove(new)
            new.symlink_to(dice.choice(["nowhere", "/nowhere"]))
        case 5 if old:
            remove(old)
        case 6 | 7 if old and old != new and old not in new.parents and new not in old.parents:
            remove(new)
            old.rename(new)
        case 8 if old and not old.is_symlink():
            old.chmod(dice.choice([0o700, 0o750, 0o777]))
        case 9 if files:
            with dice.choice(files).open("r+b") as file:
                file.seek(dice.choice([0, 3, 3000000]))
                file.write(dice.randbytes(2))
        case 10 if files:
            os.utime(dice.choice(files), ns=(0, dice.randrange(10**18)))


def describe(path):
    status = path.lstat()
    if path.is_symlink():
        return os.readlink(path)
    content = hashlib.md5(path.read_bytes()).hexdigest() if path.is_file() else ""
    return oct(status.st_mode), content, status.st_mtime_ns


if sys.argv[1] == "change":
    seeded = random.Random(sys.argv[2])
    for _ in range(12):
        change(seeded)
else:
    print([(str(path), describe(path)) for path in paths()])
