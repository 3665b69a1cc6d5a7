#!/usr/bin/env bats
# Gangs whose members run again: by the user's policy, after a release, or under a wrapper script.
# shellcheck disable=SC2016,SC2030,SC2031 # the dollars of HTCondor and scripts; each test's $JOB

load helpers
load running
load gang

@test "a held gang finishes after its release, also if the missing member starts first" {
    echo 'touch /shared/started.$_CONDOR_PROCNO' >setup
    submit_gang 2 'arguments = --setup setup --mpi none true' 'transfer_input_files = setup' \
        'environment = HTMPI_START_TIMEOUT=1' 'MY.HtmpirunGangRetry = [Setbacks = $INT(so_far)]' \
        'so_far = $(Process) == 0 ? 7 : 0' 'hold = $(Process)'
    wait_for eval '[[ $(job_attribute HoldReason) == "htmpirun: 8 times"* ]]'
    as_user condor_qedit "$JOB" Environment '""'
    as_user condor_release "$JOB.1"
    wait_for test -e "$SHARED/started.1"
    as_user condor_release "$JOB.0"
    assert_equal "$(statuses)" '0 0'
    prints_nothing gang_files
}

@test "max_retries runs the whole gang again, from node 0's results, and an eviction uses up none" {
    as_user sh -c 'echo 0 >count'
    cat >rank <<'SCRIPT'
[ -e /shared/vacated ] || { touch /shared/waits.$HTMPI_RANK; exec sleep 600; }
cat count >>/shared/counts
[ "$HTMPI_RANK" = 0 ] || exit 0
until [ $(($(wc -l </shared/counts) % 2)) = 0 ]; do sleep 0.1; done
echo $(($(cat count) + 1)) >count
exit 7
SCRIPT
    submit_gang 2 'arguments = --mpi none sh rank' 'transfer_input_files = count, rank' 'max_retries = 1'
    wait_for test -e "$SHARED/waits.0" -a -e "$SHARED/waits.1"
    touch "$SHARED/vacated"
    as_user condor_vacate_job "$JOB.0"
    assert_equal "$(statuses) / $(xargs <"$SHARED/counts")" '7 7 / 0 0 1 1'
}

@test "a member that runs again because its results could not be sent home says so" {
    touch locked
    submit_gang 1 'arguments = --mpi none touch locked'
    wait_event 012
    as_user condor_release "$JOB"
    assert_equal "$(statuses)" 125
    assert_has "mpi.$JOB.0.err" '^htmpirun: the gang has ended, but HTCondor runs this member again'
}

@test "under a wrapper script, a run that was given up returns nothing and starts nothing more" {
    as_user sh -c 'echo 0 >count'
    cp "$HTMPIRUN" .
    cat >wrapper <<'SCRIPT'
#!/bin/sh
./htmpirun --mpi none sh -c 'cat count >>/shared/first
    until [ $(($(wc -l </shared/first) % 2)) = 0 ]; do sleep 0.1; done
    echo changed >count; [ -e /shared/again ] ||
    { touch /shared/sleeps.$HTMPI_RANK; sleep 600; }'
./htmpirun --mpi none sh -c 'echo ran >>/shared/second'
SCRIPT
    chmod +x wrapper
    submit_gang 2 'executable = wrapper' 'transfer_input_files = count, htmpirun'
    wait_for test -e "$SHARED/sleeps.0" -a -e "$SHARED/sleeps.1"
    touch "$SHARED/again"
    signal_on ep2 TERM htmpirun
    assert_equal "$(statuses)" '0 0'
    assert_equal "$(cat "$SHARED"/{first,second} | xargs)" '0 0 0 0 ran ran'
}

@test "an eviction while the results are collected starts the gang again" {
    cat >steps <<'SCRIPT'
htmpirun --mpi none sh -c 'echo done >result.$HTMPI_RANK'
[ ! -e /shared/stopped ] || exit 0
touch /shared/is-over
until [ -e /shared/stopped ]; do sleep 0.1; done
SCRIPT
    submit_gang 2 'arguments = --script steps' 'transfer_input_files = steps'
    wait_for test -e "$SHARED/is-over"
    signal_on ep2 STOP htmpirun
    touch "$SHARED/stopped"
    wait_for eval '! on ep1 pgrep -u user -f "sh .*steps$"'
    signal_on ep1 TERM htmpirun
    signal_on ep2 CONT htmpirun
    assert_equal "$(statuses) $(cat result.{0,1} | xargs)" '0 0 done done'
}

@test "if node 0's launcher is killed while it waits, all are removed and the secret is gone" {
    submit_gang 3 'arguments = --mpi none true' 'hold = $INT(is_last)' 'is_last = $(Process) == 2'
    wait_for eval 'on ep2 ss -Htn dst 10.77.0.2 | grep -q ESTAB'
    signal_on ep1 KILL htmpirun
    wait_for has_left_queue "$JOB"
    prints_nothing find . -name '.htmpirun.*.invitation'
}
