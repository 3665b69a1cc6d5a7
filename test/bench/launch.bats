#!/usr/bin/env bats
# htmpirun, openmpiscript and bare mpirun, in turn on one pool.
# shellcheck disable=SC2016 # HTCondor's and the scripts' dollars

load ../pool/helpers
load ../pool/running
load samples

setup_file() {
    pool_boot ep1 ep2
    install_stopwatch
    micromamba create --quiet --yes --no-deps --prefix "$BATS_FILE_TMPDIR/utils" \
        --channel conda-forge htcondor-utils >/dev/null
    install "$BATS_FILE_TMPDIR/utils/etc/examples/condor/openmpiscript" "$SHARED"
    [[ -z ${BENCH_OTHER:-} ]] || install "$BENCH_OTHER" "$SHARED/other"
    for host in ep1 ep2; do
        install "$BATS_FILE_TMPDIR"/utils/libexec/condor/*orted*.sh "$(pool root "$host")/usr/libexec/condor"
    done
    pool_start
}

timed_job() { # LAUNCHER ARGUMENTS LINE...
    rm -f "$SHARED"/times/*
    run_job 'executable = /shared/stopwatch' "arguments = /shared/times/\$(Node) $1 $2" \
        "$WAIT_FOR_ALL" "${@:3}"
    assert_exit 0
}

# Bare mpirun gets the transport settings that htmpirun would choose, so that the floor is as low as
# it can be, and an agent that has a daemon started on ep2 at once.
prepare_bare() {
    run_job 'arguments = probe' "$(nodes_on ep1 ep2)"
    mapfile -t TUNING < <(jq -r 'select(.rank == 0).env | to_entries[] |
        select(.key | test("^(OMPI_MCA_(btl|mtl|pml|osc)|UCX_MEM_.*)$")) | "\(.key)=\(.value)"' out.0)
    cp workloads "$SHARED"
    printf '#!/bin/sh\nshift; echo "$*" >/shared/command\n' | install /dev/stdin "$SHARED/agent"
    [[ -p $SHARED/command ]] || mkfifo -m 666 "$SHARED/command"
}

timed_mpirun() { # ARGUMENT...
    rm -f "$SHARED"/times/*
    pool user ep1 env HOME=/tmp "${TUNING[@]}" timeout 60 /shared/stopwatch /shared/times/0 \
        "$MPI_PREFIX/bin/mpirun" --mca plm_rsh_agent /shared/agent "$@" >out.0 2>err.0
}

timed_mpirun_on_two_hosts() {
    pool user ep2 env HOME=/tmp "${TUNING[@]}" timeout 60 sh -c 'read -r c </shared/command; eval "$c"' 3>&- &
    wait_for on ep2 pgrep --uid user --exact sh
    timed_mpirun --mca plm_rsh_no_tree_spawn 1 --leave-session-attached --mca mpi_yield_when_idle 1 \
        --host localhost,ep2 -n 2 /shared/workloads
    wait $!
}

sample_start_and_end() { # CONTENDER
    sample "$MPI: last node's start until all ranks have passed MPI_Init, ms" "$1" \
        "$(milliseconds "$(figure started "$SHARED"/times/*)" "$(figure initialized out.0)")"
    sample "$MPI: last rank's exit until the head's, ms" "$1" \
        "$(milliseconds "$(figure finished out.0)" "$(figure exited "$SHARED/times/0")")"
}

start_and_end() { # MPI LAUNCHER...
    use_mpi "$1"
    program workloads
    prepare_bare
    for ((round = 0; round < BENCH_REPEATS; round++)); do
        timed_mpirun_on_two_hosts
        sample_start_and_end 'bare mpirun, tuned'
        (TUNING=() && timed_mpirun_on_two_hosts)
        sample_start_and_end 'bare mpirun, as shipped'
        for launcher in "${@:2}"; do
            timed_job "$launcher" workloads "$(nodes_on ep1 ep2)"
            sample_start_and_end "${launcher##*/}"
        done
    done
}

@test "start and end under Open MPI 4.1" {
    start_and_end ompi4 /usr/bin/htmpirun ${BENCH_OTHER:+/shared/other} /shared/openmpiscript
}

@test "start and end under Open MPI 5" {
    start_and_end ompi5 /usr/bin/htmpirun ${BENCH_OTHER:+/shared/other}
}

sample_speed() { # CONTENDER
    sample "$MPI, two slots of a host: 8-byte latency, us" "$1" "$(figure latency out.0)"
    sample "$MPI, two slots of a host: 1 MiB bandwidth, GB/s" "$1" "$(figure bandwidth out.0)"
    sample "$MPI, two slots of a host: stencil sweep, us" "$1" "$(figure stencil out.0)"
    sample "$MPI, two slots of a host: solver step, us" "$1" "$(figure solver out.0)"
}

# Each of the two ranks has a thread for half of the machine's cores, or four.
speed() { # MPI LAUNCHER...
    local threads=$(($(hwloc-calc --number-of core all) / 2))
    ((threads <= 4)) || threads=4
    use_mpi "$1"
    program workloads
    prepare_bare
    pool_config all 'STARTER_JOB_ENVIRONMENT = HTMPI_RANKS_PER_NODE=1'
    for ((round = 0; round < BENCH_REPEATS; round++)); do
        timed_mpirun -n 2 --map-by "slot:pe=$threads" --bind-to core -x OMP_NUM_THREADS="$threads" \
            /shared/workloads speed
        sample_speed 'bare mpirun, bound by hand'
        for launcher in "${@:2}"; do
            timed_job "$launcher" 'workloads speed' "request_cpus = $threads" "$(nodes_on ep1 ep1)"
            sample_speed "${launcher##*/}"
        done
    done
}

@test "speed under Open MPI 4.1" {
    speed ompi4 /usr/bin/htmpirun /shared/openmpiscript
}

@test "speed under Open MPI 5" {
    speed ompi5 /usr/bin/htmpirun
}

# The sum of a field of a file in /proc, over the launcher, its janitor and its proxies.
launchers_total() { # HOST FILE FIELD
    on "$1" sh -c 'for pid in $(pgrep --uid user ^htmpi); do cat /proc/$pid/$0; done' "$2" |
        awk -v field="$3" '$1 ~ field {sum += $2} END {print sum}'
}

@test "the launcher at rest" {
    start_waiting_job wait '' 'request_cpus = 4' "$(nodes_on ep1 ep2)"
    wait_for has_printed waits 8
    sleep 1
    for host in ep1 ep2; do
        node=$([[ $host == ep1 ]] && echo 'the head' || echo 'another node')
        sample 'proportional memory of launcher, janitor and four proxies, kB' "$node" \
            "$(launchers_total "$host" smaps_rollup ^Pss:)"
        sample 'resident memory of the launcher alone, kB' "$node" \
            "$(on "$host" ps -o rss= -C htmpirun | xargs)"
        before=$(launchers_total "$host" status ctxt_switches)
        sleep 120
        sample 'their wake-ups in 120 s' "$node" $(($(launchers_total "$host" status ctxt_switches) - before))
    done
}
