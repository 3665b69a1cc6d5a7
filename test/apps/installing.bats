#!/usr/bin/env bats
# The commands of docs/installing.md that download: the .deb on a fresh Debian 13, the portable file
# from this machine and from that Debian, and the conda package.
# shellcheck disable=SC2016 # the dollars of the inner shells

load ../support/common

MPI=$BUILD/installing/mpi TOOLS=$BUILD/installing/tools
SYSROOT=$BUILD/portable/glibc/x86_64-conda-linux-gnu/sysroot
DEBIAN=$BATS_FILE_TMPDIR/debian

is_equipped() {
    ((EUID == 0)) && type micromamba busybox debootstrap && [[ $(uname -m) == x86_64 ]]
}

setup() {
    need "it takes root, micromamba, BusyBox and debootstrap, on x86-64" is_equipped
    export MAKEFLAGS=
    cd "$BATS_TEST_TMPDIR" || return
}

conda_forge() { # PREFIX PACKAGE...
    [[ -f $1/.complete ]] || micromamba create -q -y -p "$1" --override-channels -c conda-forge "${@:2}"
    touch "$1/.complete"
}

commands_under() { # HEADING
    sed -n "/^## $1\$/,/^\`\`\`\$/p" "$TOP/docs/installing.md" | sed '1,/^```sh$/d; $d' | grep .
}

unpack_tarball() { # FOLDER
    mkdir "$1"
    tar -C "$1" --strip-components=1 -xzf "$(make -s -C "$TOP" dist BUILD="$BATS_TEST_TMPDIR" | tail -n 1)"
}

# With its own processes, and the machine's devices and /sys.
in_root() { # ROOT COMMAND...
    unshare --mount --pid --fork --kill-child sh -ec 'cd "$0"
        mount -t proc proc proc; mount -t sysfs -r sysfs sys
        mount --rbind /dev dev; mount -t tmpfs shm dev/shm
        exec chroot . "$@"' "$1" env -i PATH=/usr/bin:/usr/sbin:/bin HOME=/tmp "${@:2}" 3>&-
}

bootstrap_debian() {
    [[ ! -d $DEBIAN ]] || return 0
    debootstrap --variant=minbase trixie "$DEBIAN"
    echo force-unsafe-io >"$DEBIAN/etc/dpkg/dpkg.cfg.d/test"
    echo 'APT::Get::Assume-Yes "true"; APT::Install-Recommends "false";' >"$DEBIAN/etc/apt/apt.conf"
    in_root "$DEBIAN" apt-get update
}

# Runs a section's commands in an unpacked tarball, which becomes that Debian's /FOLDER.
on_debian() { # HEADING FOLDER VARIABLE...
    local commands
    commands=$(commands_under "$1")
    unpack_tarball "$DEBIAN/$2"
    rm "$DEBIAN/$2/configure" # as in a checkout
    in_root "$DEBIAN" DEBIAN_FRONTEND=noninteractive "${@:3}" sh -ec "cd /$2; $commands"
}

# A script that runs an MPI job to its end, and takes the stacks of a stuck one, under each launch
# that its arguments name.
write_jobs() { # FOLDER
    cat >"$1/jobs" <<'END'
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_mpi_yield_when_idle=1
for launch; do
    timeout 120 htmpirun --launch $launch -n 2 ./probe >ranks.$launch
    htmpirun --launch $launch --time 120 -n 2 ./stuck &
    until htmpirun --stacks >stacks.$launch 2>&1 && grep -q 'MPI_Barrier.*MPI_Recv' stacks.$launch; do
        kill -0 $!
        sleep 1
    done
    kill $!
    wait $! || [ $? = 143 ]
done
END
}

assert_jobs_ran() { # FOLDER LAUNCH...
    local launch
    for launch in "${@:2}"; do
        assert_json "$1/ranks.$launch" '(map(.rank) | sort) == [0, 1] and all(.size == 2)'
        assert_has "$1/stacks.$launch" '^    exchange_halo at stuck.c:[0-9]+$'
    done
}

compile_programs() { # FOLDER MPI OPTION...
    local source
    for source in test/programs/probe examples/stuck; do
        gcc "${@:3}" -D_GNU_SOURCE -g -I"$2/include" -o "$1/${source##*/}" "$TOP/$source.c" \
            -L"$2/lib" -Wl,-rpath,"$2/lib" -lmpi -fopenmp -lm
    done
}

# The root has the sysroot's glibc, BusyBox, and conda-forge's Open MPI under its own prefix.
assert_runs_on_old_glibc() { # LAUNCHER
    conda_forge "$MPI" 'openmpi=5.0.*'
    mkdir -p root/{bin,dev,etc,proc,sys,tmp} "root${MPI%/*}"
    cp -a "$MPI" "root$MPI"
    cp -aH "$SYSROOT/lib64" root
    cp "$1" "$(command -v busybox)" root/bin
    chroot root /bin/busybox --install -s /bin
    echo 'root:x:0:0::/tmp:/bin/sh' >root/etc/passwd
    echo "127.0.0.1 localhost $HOSTNAME" >root/etc/hosts
    compile_programs root/tmp "$MPI" --sysroot="$SYSROOT" -B"$SYSROOT/usr/lib64" -L"$SYSROOT/usr/lib64"
    write_jobs root/tmp

    assert_has <(in_root root /lib64/libc.so.6) 'version 2\.28'
    in_root root sh -ec 'cd /tmp; sh -e jobs mpirun direct'
    assert_jobs_ran root/tmp mpirun direct
}

@test "the manual names all that make deb needs on a fresh Debian" {
    bootstrap_debian
    on_debian 'A .deb' deb DEB_BUILD_OPTIONS=noopt
    in_root "$DEBIAN" sh -ec 'dpkg --install /deb/build/deb/htmpirun_*.deb; htmpirun --version'
}

@test "the portable file runs MPI jobs and takes their stacks with only glibc 2.28" {
    make -C "$TOP" portable BUILD="$BUILD"
    assert_runs_on_old_glibc "$BUILD/portable/htmpirun"
}

@test "so does the one from Debian 13, which holds PMIx and libraries built for a newer glibc" {
    [[ -d $SYSROOT ]] || skip "the sysroot was not downloaded"
    bootstrap_debian
    cp -a "$SYSROOT" "$DEBIAN/sysroot"
    on_debian 'One portable file' portable SYSROOT=/sysroot
    assert_has "$DEBIAN/portable/build/portable/work/config.mk" PMIX_IS_LINKED
    assert_runs_on_old_glibc "$DEBIAN/portable/build/portable/htmpirun"
}

@test "the conda package builds, names its environment in the includes, and runs MPI jobs" {
    local commands prefix=$PWD/source/build/env
    commands=$(commands_under conda)
    conda_forge "$TOOLS" rattler-build
    unpack_tarball source
    (cd source && PATH=$PATH:$TOOLS/bin sh -ec "$commands")
    assert_has "$prefix/share/htmpirun/htmpirun.sub" "^executable += $prefix/bin/htmpirun$"
    compile_programs . "$prefix"
    write_jobs .
    PATH=$prefix/bin:$PATH unshare --mount --pid --fork --kill-child --mount-proc sh -e jobs auto 3>&-
    assert_jobs_ran . auto
}
