#!/usr/bin/env bats
# --stacks, the stacks at a time limit, and --hang-timeout.
# shellcheck disable=SC2016 # the dollars of the scripts

load helpers

OCCUPY=$PROGRAMS/occupy
DEADLOCK='ranks 0,2 in MPI_Barrier from main; rank 1 in MPI_Recv from exchange_halo$'

shows() { # PATTERN
    htmpirun --stacks >stacks && grep -qE "$1" stacks
}

@test "equal stacks are merged, with their lines, also behind a wrapper" {
    start out -n 3 sh -c '"$0"; echo never' "$EXAMPLES/stuck"
    wait_for shows "^Step 0 \(sh\): $DEADLOCK"
    assert_has stacks "^    exchange_halo at stuck.c:$(grep -n MPI_Recv "$TOP/examples/stuck.c" | cut -d: -f1)$"
    kill "$LAUNCHER"
    assert_ends_with 143
    assert_lacks err MPI_Barrier
}

@test "a stripped program, and one whose file has been replaced, still show their calls" {
    strip -o bare "$EXAMPLES/stuck"
    cp "$EXAMPLES/stuck" gone
    start out -n 1 ./bare : -n 1 ./gone
    wait_for eval '(($(wc -l <out) == 2))'
    rm gone
    wait_for shows 'rank 0 in MPI_Barrier from bare; rank 1 in MPI_Recv from exchange_halo'
    assert_has stacks '^    bare\+0x[0-9a-f]+$'
    kill "$LAUNCHER"
    assert_ends_with 143
}

@test "ranks run on after their stacks were taken, and lose no signal" {
    local looks=0
    start out -n 2 --hang-timeout 1 "$OCCUPY" signals 1
    while kill -0 "$LAUNCHER" 2>/dev/null; do
        ! shows MPI_Barrier 2>/dev/null || looks=$((looks + 1))
        sleep 0.1
    done
    assert_ends_with 0
    assert_equal "$(cat out)" '1000 signals'
    ((looks > 0))
}

@test "a rank that a debugger has says so, and so does --hang-timeout" {
    start out -n 2 --hang-timeout 1 strace -f -o /dev/null -e none "$EXAMPLES/stuck"
    wait_for shows 'ranks 0-1 cannot be traced, as a debugger or strace has attached'
    wait_for grep -q 'hang-timeout will not end this step, since a rank cannot be traced' err
    kill "$LAUNCHER"
    assert_ends_with 143
}

@test "a time limit prints the stacks, also with no grace and in a script" {
    echo 'htmpirun -n 2 --time 1 --grace 0 sleep 600 2>own; htmpirun -n 1 cat /dev/zero >/dev/null' >steps
    run -124 htmpirun --mpi none --time 4 --script steps
    assert_has own '^Step 0 \(sleep\): ranks 0-1 in [a-z_]*sleep from '
    assert_has <(echo "$output") '^Step 1 \(cat\): rank 0 in '
}

@test "--hang-timeout ends a deadlock with its stacks, under each launch" {
    for launch in mpirun direct; do
        run -124 htmpirun -n 3 --launch $launch --hang-timeout 2 "$EXAMPLES/stuck"
        assert_has <(echo "$output") "$DEADLOCK"
        assert_has <(echo "$output") '^htmpirun: all ranks have waited inside MPI for 2 s'
        assert_no_leftovers
    done
}

@test "looking at the stacks does not put off --hang-timeout" {
    start out -n 3 --hang-timeout 2 "$EXAMPLES/stuck"
    wait_for eval 'htmpirun --stacks; grep -q "have waited" err'
    assert_ends_with 124
}

@test "--hang-timeout leaves alone a silent computation, a loop around one collective, and a thread at work" {
    local deed pids=()
    for deed in silent collective thread write; do
        htmpirun -n 2 --hang-timeout 2 "$OCCUPY" $deed 5 >>out 2>>err 3>&- &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do
        wait "$pid" || fail "$(cat err)"
    done
    assert_empty err
    assert_has out ' us each$'
}
