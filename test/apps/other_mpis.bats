#!/usr/bin/env bats
# MPICH's relatives and PMIx 6, from conda-forge. No job names one: each is found by its program's run path. The
# hosts and MPIs are real, and HTCondor is a stand-in.
# shellcheck disable=SC2016,SC2034 # the dollars of the ranks' shell; what by_hand.bash reads

load ../pool/helpers
load ../pool/by_hand

setup_file() {
    ! can_have_pool || "$TOP/test/rig/root" apps
    pool_boot ep{1..18}
}

# Intel's package has no headers, and both share MPICH's binary interface.
use() { # PREFIX
    local name
    need "$1 comes from conda-forge, which takes micromamba" on ap test -d "$1"
    for name in probe misbehave; do
        on ap sh -c "gcc -D_GNU_SOURCE -fopenmp -I/usr/include/\$(gcc -dumpmachine)/mpich -o /shared/$name \
            /src/test/programs/$name.c -L$1/lib -Wl,-rpath,$1/lib -lmpi -lm"
    done
    MPI_PREFIX=
    start_chirp
    defer stop_chirp
}

expect() { # STATUS HOSTS ARGUMENT...
    start_nodes "$2" --start-timeout 30 "${@:3}"
    await_nodes
    assert_equal "${STATUSES[0]} (${*:3})" "$1 (${*:3})"
}

runs_pinned() { # PREFIX DESCRIPTION
    use "$1"
    for launch in mpirun direct; do
        NODE_ENV=("HTMPI_LAUNCH=$launch")
        runs_and_fails "$@"
    done
    NODE_ENV=()
    expect 0 'ep1 ep2' --ranks-per-node 2 --report \
        python3 -c 'import subprocess, sys; sys.exit(subprocess.call("./probe"))'
    assert_has err.0 '^launch: direct'
    assert_ranks 'length == 4 and all(.size == 4 and .shared_size == 2)'
}

runs_and_fails() { # PREFIX DESCRIPTION
    expect 0 'ep1 ep2' --ranks-per-node 2 --report probe
    assert_has err.0 "$2 \($1/bin/"
    assert_ranks 'length == 4 and all(.size == 4 and .shared_size == 2)'
    assert_ranks 'all((.cpus | map(tostring) | join(",")) == .env.HTMPI_RANK_CPUS)'
    expect 42 'ep1 ep2' --ranks-per-node 2 misbehave 2 abort 42
    expect 14 'ep1 ep2' --ranks-per-node 2 misbehave 3 exit 14
    assert_has err.0 '^htmpirun: node 1 .*rank 3 .* exited with status 14'
}

@test "Intel MPI runs on two hosts under its own name, keeps the pinning, and reports failures" {
    runs_pinned /opt/impi 'Intel MPI'
}

@test "Intel MPI starts on more hosts than Hydra's tree, or the launcher's, is wide" {
    use /opt/impi
    for launch in mpirun direct; do
        PATIENCE=180 expect 0 "$(echo ep{1..18})" --launch "$launch" probe
        assert_ranks 'length == 18 and all(.size == 18) and (map(.host) | unique | length) == 18'
    done
}

@test "Intel MPI starts despite the settings of another batch system's module" {
    use /opt/impi
    NODE_ENV=(I_MPI_HYDRA_{BOOTSTRAP,RMK}'=slurm' I_MPI_HYDRA_{HOST_FILE,BOOTSTRAP_EXEC,IFACE}'=/no'
        I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS=--external-launcher I_MPI_PERHOST=1 SLURM_JOBID=1)
    expect 0 'ep1 ep2' --ranks-per-node 2 --port-range 50000-50099 --launch mpirun probe
    assert_ranks 'length == 4 and all(.size == 4 and .shared_size == 2)'
    assert_empty err.0
}

@test "MVAPICH runs on two hosts under its own name, keeps the pinning, and reports failures" {
    runs_pinned /opt/mvapich 'MVAPICH [0-9.]+'
}

# Debian's Open MPI 5 loads it in place of its own, and so does the server.
@test "PMIx 6 serves a job, its sessions and its spawns" {
    need "PMIx 6 comes from conda-forge, which takes micromamba" on ap test -d /opt/pmix6
    use_mpi ompi5
    program sessions dynamic
    install -t "$SHARED" probe sessions dynamic
    start_chirp
    defer stop_chirp
    NODE_ENV=(HTMPI_LAUNCH=direct LD_LIBRARY_PATH=/opt/pmix6/lib)
    expect 0 'ep1 ep2' sh -c './probe >&2 && grep -h libpmix /proc/$(pgrep -x htmpirun-pmix)/maps'
    assert_has out.0 /opt/pmix6/
    expect 0 'ep1 ep2' --ranks-per-node 2 sessions
    assert_equal "$(sort out.0 | xargs)" 'all 4 6 even 2 2 odd 2 4'
    expect 0 'ep1 ep2' dynamic spawn 3
    assert_has out.0 '^done$'
}
