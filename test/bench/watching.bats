#!/usr/bin/env bats
# What watching ranks costs, on this machine, outside HTCondor.

load ../system/helpers
load samples

# Of the launcher and its ended workers, in milliseconds. Its own is exact, and theirs is in ticks.
launcher_ms() {
    local own stat
    read -r own _ <"/proc/$LAUNCHER/schedstat"
    read -ra stat <"/proc/$LAUNCHER/stat"
    echo $((own / 1000000 + (stat[15] + stat[16]) * 1000 / $(getconf CLK_TCK)))
}

has_ranks() { # COUNT NAME
    (($(pgrep -cx "$2" -P "$LAUNCHER") == $1))
}

@test "sampling 64 ranks" {
    start out -n 64 "$PROGRAMS/occupy" share 600 64
    wait_for has_ranks 64 occupy
    local before
    for period in first second; do
        before=$(launcher_ms)
        sleep 60
        sample "Sampling 64 ranks: processor time in a minute, ms" "the $period" $(($(launcher_ms) - before))
    done
    kill "$LAUNCHER"
    assert_ends_with 143
}

@test "the stacks of 64 ranks that spin" {
    start out -n 64 "$EXAMPLES/stuck"
    wait_for eval "((\$(wc -l <out) == 64))"
    local before
    for ((round = 0; round < BENCH_REPEATS; round++)); do
        before=${EPOCHREALTIME/./}
        htmpirun --stacks >stacks
        sample "The stacks of 64 ranks, ms" htmpirun $(((${EPOCHREALTIME/./} - before) / 1000))
        assert_has stacks 'ranks 0,2-63 in MPI_Barrier from main; rank 1 in MPI_Recv from exchange_halo'
    done
    kill "$LAUNCHER"
    assert_ends_with 143
}

time_solver() { # CONTENDER LAUNCHER...
    sample "A loop of MPI_Allreduce for 5 s: us each" "$1" \
        "$(timeout 60 "${@:2}" -n 2 "$PROGRAMS/occupy" collective 5 2>/dev/null | cut -d' ' -f1)"
}

@test "a solver, watched and not" {
    for ((round = 0; round < BENCH_REPEATS; round++)); do
        time_solver 'bare mpirun' mpirun --bind-to core
        time_solver '--usage' "$HTMPIRUN" --usage
        time_solver '--hang-timeout 10' "$HTMPIRUN" --hang-timeout 10
    done
}
