#!/usr/bin/env bats
# --setup and --script on this machine alone.
# shellcheck disable=SC2016 # the dollars of jq and of the scripts

load helpers

@test "what --setup exports or unsets reaches the ranks, and its output stays off theirs" {
    printf '%s\n' 'echo loading' 'export LOADED="a b" OMP_NUM_THREADS=1' 'unset STALE' 'cd /' >'my env.sh'
    STALE=1 htmpirun --setup 'my env.sh' -n 1 "$PROGRAMS/probe" >out 2>err
    assert_json out '.[0] | .env.LOADED == "a b" and .env.STALE == null and .cwd == $here' \
        --arg here "$(pwd -P)"
    assert_equal "$(cat err)" loading
}

@test "the limits and the umask of --setup reach the ranks" {
    echo 'ulimit -S -s 4321; umask 027' >env.sh
    assert_equal "$(htmpirun --setup env.sh -n 1 bash -c 'ulimit -s; umask' | xargs)" '4321 0027'
}

@test "a --setup that fails, exits, hangs or is missing fails the job and says which" {
    echo 'echo no such module >&2; false' >fails.sh
    run -125 htmpirun --setup fails.sh true
    [[ $output == *'node 0 ('*'--setup fails.sh exited with status 1'*'no such module' ]]
    echo 'exit 0' >exits.sh
    run -125 htmpirun --setup exits.sh true
    [[ $output == *'use return' ]]
    echo 'sleep 600' >hangs.sh
    run -125 htmpirun --setup hangs.sh --start-timeout 1 true
    [[ $output == *'did not finish --setup within 1 s'* ]]
    run -125 htmpirun --setup missing.sh true
    [[ $output == *'cannot read --setup missing.sh'* ]]
    assert_no_leftovers
}

@test "steps inherit the job's options, and may change them" {
    cat >steps <<'SCRIPT'
htmpirun sh -c 'echo "first $HTMPI_SIZE $A"'
export A=changed
htmpirun -n 1 sh -c 'echo "second $HTMPI_SIZE $A $B"'
echo "script $1"
SCRIPT
    A=a htmpirun --ranks-per-node 2 -x B=b --script steps argument >out
    assert_equal "$(cat out)" $'first 2 a\nfirst 2 a\nsecond 1 changed b\nscript argument'
    assert_no_leftovers
}

@test "a step has its own streams, directory and status, and the script's status is the job's" {
    mkdir sub
    cat >steps <<'SCRIPT'
#!/bin/sh -u
cd sub
echo input | htmpirun -n 1 sh -c 'cat; pwd -P; exit 7' >result 2>message
echo "status $?"
htmpirun -n 1 true && exit 5
SCRIPT
    run -5 htmpirun --script steps
    assert_equal "$output" 'status 7'
    assert_equal "$(cat sub/result)" $'input\n'"$(pwd -P)/sub"
    assert_has sub/message '^htmpirun: node 0 .*exited with status 7'
}

@test "steps that are started together take turns" {
    cat >steps <<'SCRIPT'
for _ in 1 2 3; do
    htmpirun -n 1 sh -c 'echo begin; sleep 0.2; echo end' &
done
wait
SCRIPT
    assert_equal "$(htmpirun --script steps | xargs)" 'begin end begin end begin end'
}

@test "one step piped into another is refused instead of waiting for ever" {
    echo 'set -o pipefail; htmpirun -n 1 yes | htmpirun -n 1 cat' >steps
    run ! htmpirun --script steps
    [[ $output == *'cannot be piped into another'* ]]
}

@test "a step that is killed takes its ranks along, and the script goes on" {
    cat >steps <<'SCRIPT'
for signal in TERM KILL; do
    htmpirun -n 2 sh -c 'touch started; exec sleep 600' &
    until rm started 2>/dev/null; do sleep 0.05; done
    kill -$signal $!
    wait $!
    echo $?
    htmpirun -n 1 rm -f started
done
SCRIPT
    assert_equal "$(htmpirun --script steps | xargs)" '143 137'
    assert_no_leftovers
}

@test "a signal to the job reaches a step's ranks once, and no later step starts" {
    printf '%s\n' 'trap : TERM' "htmpirun -n 2 '$PROGRAMS/misbehave' 0 wait" 'htmpirun touch later' >steps
    "$HTMPIRUN" --script steps >out 2>err 3>&- &
    wait_for grep 'rank 1 waits' out
    wait_for grep 'rank 0 waits' out
    kill $!
    wait $! || status=$?
    assert_equal "$status $(cat checkpoint.*)" $'143 rank 0 got 1\nrank 1 got 1'
    [[ ! -e later ]]
    assert_no_leftovers
}

@test "a script that ends before its step fails the job" {
    printf '%s\n' "htmpirun -n 1 sh -c 'touch started; exec sleep 600' &" \
        'until [ -e started ]; do sleep 0.05; done' >steps
    run -125 htmpirun --script steps
    [[ $output == *"end it with 'wait'" ]]
    echo 'htmpirun -n 1 sleep 600 &' >steps
    run -125 htmpirun --script steps
    assert_no_leftovers
}

@test "a step cannot change what belongs to the job, and a missing script gives 127" {
    echo 'htmpirun --setup env.sh true' >steps
    run -2 htmpirun --script steps
    [[ $output == *'--setup holds for the whole job'* ]]
    run -127 htmpirun --script missing
}
