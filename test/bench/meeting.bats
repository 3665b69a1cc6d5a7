#!/usr/bin/env bats
# The meeting, and a direct launch, of real launchers against a stand-in Chirp server. The head is on
# ep1, where it may open 1,100 files. The other nodes are on ep2, each under a host name of its own.
# shellcheck disable=SC2016 # the dollars of the hosts' shells

load ../pool/helpers
load ../pool/by_hand
load samples

setup_file() {
    pool_boot ep1 ep2
    install_stopwatch
    install "$BUILD/test/bench/pmi_rank" "$SHARED"
}

has_started() {
    (($(on ep2 pgrep --count --exact htmpi-janitor) == $1))
}

run_nodes() { # NODES SECONDS_LATE VARIABLE...
    local variables
    read -ra variables < <(job_environment job "$1")
    variables+=(PATH=/nowhere "${@:3}")
    rm -f "$SHARED"/times/*
    start_chirp
    on ep2 env "${variables[@]}" /bin/bash -c 'for ((node = 1; node < _CONDOR_NPROCS; node++)); do
        _CONDOR_PROCNO=$node /usr/bin/unshare --uts /bin/sh -c \
            "echo h$node >/proc/sys/kernel/hostname; exec /usr/bin/htmpirun /shared/pmi_rank" &
    done; wait' 3>&- &
    local others=$!
    PATIENCE=300 wait_for has_started $(($1 - 1))
    sleep "$2"
    on ep1 prlimit --nofile=1100:1100 timeout 300 env "${variables[@]}" _CONDOR_PROCNO=0 \
        /shared/stopwatch /shared/times/0 /usr/bin/htmpirun /shared/pmi_rank >plan.json
    wait "$others"
    stop_chirp
}

meeting() { # NODES SECONDS_LATE
    run_nodes "$@" HTMPI_MPI=none HTMPI_DRY_RUN=1 HTMPI_JSON=1
    assert_json plan.json '.[0].ranks | map(.host) | unique | length == $n' --argjson n "$1"
}

@test "the head's time and memory" {
    for ((round = 0; round < BENCH_REPEATS && round < 3; round++)); do
        for nodes in 100 1000; do
            meeting "$nodes" 0
            times=$SHARED/times/0
            sample "meeting and plan: the head's start until its exit, ms" "$nodes nodes" \
                "$(milliseconds "$(figure started "$times")" "$(figure exited "$times")")"
            sample "meeting and plan: the head's processor time, s" "$nodes nodes" "$(figure processor "$times")"
            sample "meeting and plan: the head's peak memory, kB" "$nodes nodes" "$(figure memory "$times")"
        done
    done
}

@test "a direct launch of a stand-in rank on each host" {
    for ((round = 0; round < BENCH_REPEATS && round < 3; round++)); do
        for nodes in 100 1000; do
            before=$(($(bytes_of ep1 tx) + $(bytes_of ep1 rx)))
            run_nodes "$nodes" 0 HTMPI_MPI_PREFIX=/opt/mpich HTMPI_FILES=off HTMPI_BIND=none
            times=$SHARED/times/0
            sample "direct launch: the head's start until its exit, ms" "$nodes hosts" \
                "$(milliseconds "$(figure started "$times")" "$(figure exited "$times")")"
            sample "direct launch: the head's processor time, s" "$nodes hosts" "$(figure processor "$times")"
            sample "direct launch: the head's peak memory, kB" "$nodes hosts" "$(figure memory "$times")"
            sample "direct launch: the head's traffic, kB" "$nodes hosts" \
                $((($(bytes_of ep1 tx) + $(bytes_of ep1 rx) - before) / 1000))
        done
    done
}

@test "Chirp calls when the head is a minute late" {
    for nodes in 2 100 1000; do
        meeting "$nodes" 60
        read -r _ most <"$SHARED/calls"
        sample 'most Chirp calls of a node when the head is a minute late' "$nodes nodes" "$most"
    done
}
