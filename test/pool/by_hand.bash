# For jobs that are too large or too many for HTCondor on one machine. The launchers, the MPI and the
# hosts are real. HTCondor's part is played by stand-ins: test/support/chirp_server.py, and the
# functions here, which start nodes as a starter would. Use it after pool_boot, without pool_start.

start_chirp() {
    rm -f "$SHARED/chirp"
    on ap python3 /src/test/support/chirp_server.py 10.77.0.1 /shared/chirp >"$SHARED/calls" 3>&- &
    CHIRP=$!
    wait_for test -s "$SHARED/chirp"
    printf '%s = 1\n' Cpus RequestCpus >"$SHARED/ad"
}

# Leaves the number of calls in all, and the most of any node, in $SHARED/calls.
stop_chirp() {
    on ap pkill --full chirp_server.py
    wait "$CHIRP"
}

# Prints, for `env`, what a starter sets besides _CONDOR_PROCNO.
job_environment() { # NAME NODES
    echo "_CONDOR_NPROCS=$2 _CONDOR_REMOTE_SPOOL_DIR=/$1 _CONDOR_CHIRP_CONFIG=/shared/chirp" \
        "_CONDOR_SCRATCH_DIR=/tmp _CONDOR_JOB_AD=/shared/ad _CONDOR_MACHINE_AD=/shared/ad" \
        "OMPI_MCA_mpi_yield_when_idle=1 HTMPI_MPI_PREFIX=$MPI_PREFIX ${TEST_LAUNCH:+HTMPI_LAUNCH=$TEST_LAUNCH}"
}

# One node on each of the blank-separated HOSTS, in the background. $NODES gets their process ids on
# this machine, and out.N and err.N their output. NODE_ENV may hold more variables, and
# NODE_FOLDER name another working directory than /shared, with NODE for the number.
# NODE_WRAPPER may name a program that starts each launcher.
start_nodes() { # HOSTS ARGUMENT...
    local hosts variables number folder=${NODE_FOLDER:-/shared}
    read -ra hosts <<<"$1"
    read -ra variables < <(job_environment "$RANDOM$RANDOM" "${#hosts[@]}")
    NODES=()
    for number in "${!hosts[@]}"; do
        tee "out.$number" "err.$number" </dev/null # or a wait could see an earlier run's lines
        pool user "${hosts[number]}" env -u HOME -C "${folder/NODE/$number}" "${variables[@]}" "${NODE_ENV[@]}" _CONDOR_PROCNO="$number" \
            timeout --foreground --kill-after=5 "${PATIENCE:-60}" ${NODE_WRAPPER:+"$NODE_WRAPPER"} htmpirun "${@:2}" \
            >"out.$number" 2>"err.$number" 3>&- &
        NODES+=($!)
    done
}

# Sets $STATUSES to those of the nodes.
await_nodes() {
    local pid status
    STATUSES=()
    for pid in "${NODES[@]}"; do
        status=0
        wait "$pid" || status=$?
        STATUSES+=("$status")
    done
}

# Outside HTCondor there is no queue to clear or to show.
teardown() {
    [[ -n ${BATS_TEST_COMPLETED:-}${BATS_TEST_SKIPPED:-} ]] || tail -n 20 err.[012]
    run_deferred
}

# Gives each HOST an empty working directory of its own.
own_folders() { # HOST...
    local host
    for host; do
        on "$host" sh -c 'rm -rf /work; install -d -o user /work'
    done
    NODE_FOLDER=/work
}

bytes_of() { # HOST rx|tx [INTERFACE]
    on "$1" ip -json -statistics link show "${3:-eth0}" | jq ".[0].stats64.$2.bytes"
}

# The hosts are h1, h2 and so on.
many_hosts() { # MPI COUNT OPTION...
    use_mpi "$1"
    program hello
    cp hello "$SHARED"
    start_chirp
    defer stop_chirp
    PATIENCE=300 start_nodes "$(seq -s ' ' -f h%g "$2")" "${@:3}" hello
    await_nodes
    assert_equal "$(printf '%s\n' "${STATUSES[@]}" | sort -u)" 0
    assert_equal "$(grep -o "of $2 on h[0-9]*" out.0 | sort -u | wc -l)" "$2"
}
