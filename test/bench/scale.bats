#!/usr/bin/env bats
# How the launcher's own work grows with hosts and variables, on this machine alone.
# shellcheck disable=SC2016 # the dollars of the script

load ../system/helpers
load samples

time_runs() { # MEASURE CONTENDER ARGUMENT...
    local round began
    for ((round = 0; round < BENCH_REPEATS; round++)); do
        began=$EPOCHREALTIME
        htmpirun "${@:3}" >/dev/null
        sample "$1" "$2" "$(milliseconds "$began" "$EPOCHREALTIME")"
    done
}

@test "dry runs of many hosts" {
    for count in 10000 40000; do
        seq 0 $((count - 1)) | awk '{print $1, "host" $1, 22, "me", "/"}' >contact
        time_runs 'a dry run, ms' "$count hosts" --contact-file contact --cpus 1 --dry-run
    done
}

@test "many variables" {
    for count in 5000 20000; do
        # shellcheck disable=SC2046 # one word for each
        (export $(seq -f MANY_%.0f=x $count) && time_runs 'a run of one rank, ms' "$count variables" --mpi none -n 1 true)
    done
}
