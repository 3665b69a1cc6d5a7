"""Ranks share files through the library that the first argument names. Each rank reads each file back
by itself, and compares it with what all wrote. Rank 0 prints a line for each file."""
import ctypes
import sys

import h5py
import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
ROWS, COLUMNS = 10, 60  # of each rank; no part ends at a block's end
WHOLE = np.arange(ROWS * size * COLUMNS, dtype="f8").reshape(-1, COLUMNS)
OWN = slice(rank * ROWS, (rank + 1) * ROWS)


def compare(case, found):
    verdicts = world.gather(np.array_equal(found, WHOLE))
    if rank == 0:
        print(case, "equal" if all(verdicts) else f"differs: {verdicts}", flush=True)


def hdf5():
    def rows(file):
        file.create_dataset("a", WHOLE.shape, "f8")[OWN] = WHOLE[OWN]

    def columns(file):
        file.create_dataset("a", WHOLE.shape, "f8")[:, rank::size] = WHOLE[:, rank::size]

    def collective(file, **options):
        data = file.create_dataset("a", WHOLE.shape, "f8", **options)
        with data.collective:
            data[OWN] = WHOLE[OWN]

    def compressed(file):
        collective(file, chunks=(7, 7), compression="gzip")

    def filled(file):
        collective(file, chunks=(7, 7), fillvalue=-1)

    def growing(file):
        data = file.create_dataset("a", (0, COLUMNS), "f8", maxshape=(None, COLUMNS), chunks=(3, 7))
        for start in range(0, len(WHOLE), size):
            data.resize(start + size, axis=0)
            data[start + rank] = WHOLE[start + rank]
            file.flush()

    for write in rows, columns, collective, compressed, filled, growing:
        name = write.__name__ + ".h5"
        with h5py.File(name, "w", driver="mpio", comm=world) as file:
            write(file)
        world.Barrier()
        with h5py.File(name, "r") as file:
            compare(name, file["a"][:])


def netcdf(library, *formats):
    """Debian's Python module has no parallel I/O, so this calls the C library."""
    modes = {"hdf5": 0x1000, "cdf2": 0x200, "cdf5": 0x20}
    double, collective = 6, 1
    library = ctypes.CDLL(library)
    pair, file, variable = ctypes.c_size_t * 2, ctypes.c_int(), ctypes.c_int()

    def call(function, *arguments):
        status = getattr(library, "nc_" + function)(*arguments)
        assert status == 0, (function, status)

    for name in formats:
        path, axes, found = f"{name}.nc".encode(), (ctypes.c_int * 2)(), np.zeros_like(WHOLE)
        call("create_par_fortran", path, modes[name], world.py2f(), MPI.INFO_NULL.py2f(), ctypes.byref(file))
        call("def_dim", file, b"time", ctypes.c_size_t(0), ctypes.byref(axes, 0))
        call("def_dim", file, b"x", ctypes.c_size_t(COLUMNS), ctypes.byref(axes, 4))
        call("def_var", file, b"a", double, 2, axes, ctypes.byref(variable))
        call("enddef", file)
        call("var_par_access", file, variable, collective)
        call("put_vara_double", file, variable, pair(OWN.start, 0), pair(ROWS, COLUMNS), WHOLE[OWN].ctypes)
        call("close", file)
        world.Barrier()
        call("open", path, 0, ctypes.byref(file))
        call("get_vara_double", file, variable, pair(0, 0), pair(*WHOLE.shape), found.ctypes)
        call("close", file)
        compare(path.decode(), found)


def handed_on():
    """HDF5 takes flock() at each open, and fails at once if the last writer still has it."""
    for step in range(5 * len(WHOLE)):
        if step % size == rank:
            with h5py.File("serial.h5", "a") as file:
                file.require_dataset("a", WHOLE.shape, "f8")[step // 5] += WHOLE[step // 5] * (step % 5 == 0)
        world.Barrier()
        with h5py.File("serial.h5", "r") as file:
            assert np.array_equal(file["a"][step // 5], WHOLE[step // 5])
        world.Barrier()
    with h5py.File("serial.h5", "r") as file:
        compare("serial.h5", file["a"][:])


def memmap():
    """Every page has bytes of every rank, and all have read it before any writes it back."""
    if rank == 0:
        np.save("map.npy", np.full_like(WHOLE, -1))
    world.Barrier()
    data = np.load("map.npy", mmap_mode="r+")
    data[:, rank::size] = WHOLE[:, rank::size]
    world.Barrier()
    data.flush()
    del data
    world.Barrier()
    compare("map.npy", np.load("map.npy", mmap_mode="r"))


{"hdf5": hdf5, "netcdf": netcdf, "handed-on": handed_on, "memmap": memmap}[sys.argv[1]](*sys.argv[2:])
