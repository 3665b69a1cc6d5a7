#!/usr/bin/env bats
# Each way of getting htmpirun onto a pool: a .deb, an RPM, a clone, and the one transferred file.
# The packages are built on the access point, from the tarball. Only the clone is optimised.

load helpers

setup_file() {
    pool_up
}

setup() {
    pool_setup
    local host
    for host in $(hosts); do
        on "$host" rm -f /usr/bin/htmpirun
    done
}

unpack_tarball() {
    as_user mkdir source
    as_user tar -C source --strip-components=1 -xzf - \
        <"$(MAKEFLAGS='' make -s -C "$TOP" dist BUILD="$BATS_TEST_TMPDIR")"
}

assert_runs_a_job() { # LINE...
    run_job 'arguments = probe' 'request_cpus = 2' "$@" "$(nodes_on ep1 ep2)"
    assert_exit 0
    assert_ranks 'group_by(.host) | map(length) == [2, 2]'
}

@test "the .deb satisfies lintian, runs a job, and can be removed" {
    unpack_tarball
    as_user env DEB_BUILD_OPTIONS='nocheck noopt' DEB_BUILD_PROFILES=nocheck make -C source deb
    as_user lintian --fail-on error,warning source/build/deb/htmpirun_*.changes
    cp source/build/deb/htmpirun_*.deb "$SHARED/htmpirun.deb"
    on ep1 dpkg --install /shared/htmpirun.deb
    on ep2 dpkg --install /shared/htmpirun.deb
    on ep1 dpkg --listfiles htmpirun >files
    assert_lacks files '^/etc'
    assert_has files '^/usr/share/doc/htmpirun/CHANGELOG.md$'
    assert_runs_a_job

    on ep1 dpkg --purge htmpirun
    on ep2 dpkg --purge htmpirun
    on ep1 find /usr/bin /usr/share -name 'htmpirun*' >found
    assert_empty found
}

@test "the RPM builds, and holds the launcher and the site files" {
    unpack_tarball
    # This is Debian, which has no RPMs to depend on.
    as_user make -C source rpm RPMBUILD_FLAGS="--nodeps --nodebuginfo --define 'optflags -O0'"
    as_user rpm --query --list --package source/build/rpm/RPMS/*/htmpirun-[0-9]*.rpm >files
    assert_has files '^/usr/bin/htmpirun$'
    assert_has files '^/usr/share/htmpirun/htmpirun.conf$'
    assert_has files '^/usr/share/doc/htmpirun/CHANGELOG.md$'
}

@test "a clone installs under a prefix of its own, and its include runs a job" {
    [[ -e $TOP/.git ]] || skip "this is not a git checkout"
    git clone --quiet --bare --no-local "$TOP" origin.git
    chown -R --reference=. origin.git
    as_user git clone --quiet "file:///home/user/$BATS_TEST_NUMBER/origin.git" clone
    as_user make -s -C clone -j2 DEVELOPER=1 CFLAGS=-O2 install prefix=/shared/software
    rm -r clone
    assert_runs_a_job 'executable = /bin/false' 'should_transfer_files = yes' \
        'include : /shared/software/share/htmpirun/htmpirun.sub'
}

@test "a build beside a static PMIx 5 starts Open MPI directly on hosts that have no PMIx" {
    [[ -e $SHARED/software ]] || skip "the clone was not installed"
    use_mpi ompi4 # its own is inside a component
    local host
    for host in ep1 ep2; do
        on "$host" sh -c 'mv /usr/lib/*/pmix2 /hidden'
        # shellcheck disable=SC2016 # for the host's shell
        defer on "$host" sh -c 'mv /hidden /usr/lib/$(gcc -dumpmachine)/pmix2'
    done
    assert_runs_a_job 'executable = /shared/software/bin/htmpirun' 'arguments = --launch direct probe'
    assert_ranks 'all(.shared_size == 2)'
    assert_empty err.0
}

# Last, since it takes files away from the hosts for good.
@test "the one transferred file runs on nodes without its libraries or HTCondor's tools" {
    ! ldd "$HTMPIRUN" | grep -E 'hwloc|numa|sodium|gcrypt|jansson' || skip "this build links them shared"
    use_mpi ompi4 # it has an hwloc of its own
    local host
    for host in ep1 ep2; do
        on "$host" sh -c 'rm -r /usr/lib/*/lib*hwloc* /usr/lib/*/hwloc /usr/lib/*/libnuma* \
            /usr/lib/*/libsodium* /usr/lib/*/libjansson* /usr/libexec/condor/condor_chirp &&
            find /usr/bin -name "condor_*" -delete'
    done
    cp "$HTMPIRUN" .
    assert_runs_a_job 'executable = htmpirun' 'transfer_executable = true' \
        "environment = OPENMPI_INSTALL_PATH=$MPI_PREFIX"
}
