"""htmpirun's package for Spack 1.0 or later. docs/installing.md has the commands."""

import os
from pathlib import Path
from typing import List  # Spack runs on Enterprise Linux 8's Python 3.6

from spack.package import Executable, depends_on, license, requires, version
from spack_repo.builtin.build_systems.autotools import AutotoolsPackage

# The package describes the source tree that holds this file.
VERSION = (Path(__file__).resolve().parents[6] / "VERSION").read_text().strip()


class Htmpirun(AutotoolsPackage):  # type: ignore[misc]  # mypy runs without Spack
    """MPI launcher for HTCondor. It starts each rank inside its own slot, pinned to its own
    cores beside its GPU, and needs neither ssh nor a shared file system."""

    # The tarball comes from `make dist`, and holds this file, so it cannot have a checksum here.
    url = f"file://{os.getcwd()}/htmpirun-{VERSION}.tar.gz"
    manual_download = True

    license("Apache-2.0")

    version(VERSION)

    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("elfutils@0.176:")
    depends_on("hwloc@2.1:")
    depends_on("jansson@2.11:")
    depends_on("libgcrypt@1.8.5:")
    depends_on("libsodium@1.0.16:")
    depends_on("numactl@2.0.11:")
    depends_on("pmix@4.2:6")

    # `make check` needs bats, cmocka and an MPI.
    build_time_test_callbacks: List[str] = []

    def configure_args(self) -> List[str]:
        return ["--without-static-libs"]

    def test_launch(self) -> None:
        """start one rank"""
        launcher = Executable(self.prefix.bin.htmpirun)
        output = launcher("--mpi", "none", "-n", "1", "echo", "launched", output=str)
        assert output == "launched\n", f"the rank printed {output!r}"
