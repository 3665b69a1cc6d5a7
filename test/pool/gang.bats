#!/usr/bin/env bats
# Ordinary jobs as one MPI job, on a pool without a dedicated scheduler whose hosts lack the launcher.
# shellcheck disable=SC2016,SC2030,SC2031 # the dollars of jq, HTCondor and scripts; each test's $JOB

load helpers
load running
load gang

@test "a gang is one MPI job, with a script, one folder and one status" {
    cat >steps <<'SCRIPT'
echo hello >greeting
htmpirun probe
htmpirun --mpi none sh -c 'cp greeting "copy.$HTMPI_RANK"'
htmpirun --mpi none sh -c 'exit $((HTMPI_RANK == 2 ? 7 : 0))'
SCRIPT
    submit_gang 3 'arguments = --script steps' 'transfer_input_files = probe, steps'
    assert_equal "$(statuses)" '7 7 7'
    assert_json "mpi.$JOB.0.out" 'sort_by(.rank) | map(.host[:3]) == ["ep1", "ep1", "ep2"]'
    assert_equal "$(cat copy.{0,1,2} | xargs) $(job_attribute HtmpirunRanks)" 'hello hello hello 3'
    prints_nothing gang_files
    assert_no_leftovers
}

@test "a member that is evicted early comes back, and an eviction in the run restarts all from their input" {
    as_user sh -c 'echo 0 >count'
    cat >steps <<'SCRIPT'
htmpirun --mpi none sh -c 'cat count >>/shared/seen'
htmpirun --mpi none sh -c 'echo changed >count'
[ -e /shared/evicted ] || htmpirun --mpi none sh -c 'touch /shared/runs.$HTMPI_RANK; sleep 600'
SCRIPT
    echo 'touch /shared/set-up.$_CONDOR_PROCNO.$$' >setup
    submit_gang 3 'arguments = --setup setup --script steps' 'transfer_input_files = count, setup, steps' \
        'hold = $INT(is_last)' 'is_last = $(Process) == 2'
    wait_for compgen -G "$SHARED/set-up.1.*"
    wait_for eval '[[ $(gang_files) == 600 ]] && on ep2 ss -Htn dst 10.77.0.2 | grep -q ESTAB'
    as_user condor_vacate_job "$JOB.1"
    wait_event 004
    as_user condor_release "$JOB.2"
    wait_for test -e "$SHARED/runs.2"
    assert_equal "$(find "$SHARED" -name 'set-up.0.*' | wc -l) $(gang_files)" '1 '

    touch "$SHARED/evicted"
    as_user condor_vacate_job "$JOB.1"
    assert_equal "$(statuses)" '0 0 0'
    assert_equal "$(xargs <"$SHARED/seen") $(cat count)" '0 0 0 0 0 0 changed'
}

@test "a gang that was submitted with -spool meets" {
    printf '%s\n' 'include : /usr/share/htmpirun/gang.sub' 'arguments = probe' \
        'transfer_input_files = probe' 'queue 2' >job.sub
    JOB=$(as_user condor_submit -terse -spool job.sub | cut -d. -f1)
    wait_for eval '[[ $(on ap condor_q -allusers "$JOB" -af JobStatus ExitCode | xargs) == "4 0 4 0" ]]'
    as_user condor_transfer_data "$JOB"
    assert_json "mpi.$JOB.0.out" 'length == 2'
}

@test "removing one member ends all, also with --gang and without the include" {
    allow_ssh
    printf '%s\n' 'executable = /usr/bin/htmpirun' 'arguments = --gang --mpi none sleep 600' \
        'want_io_proxy = true' 'should_transfer_files = yes' 'log = log' 'queue 2' >job.sub
    JOB=$(as_user condor_submit -terse job.sub | cut -d. -f1)
    wait_for eval '(($({ on ep1 pgrep -u user -x sleep; on ep2 pgrep -u user -x sleep; } | wc -l) == 2))'
    wait_for eval 'as_user htmpirun --job "$JOB" --status >status'
    assert_has status '2 ranks'
    as_user condor_rm "$JOB.1"
    wait_event 009 2
    assert_no_leftovers
}

@test "two gangs that each hold half of the pool both finish, from one folder" {
    local first
    submit_gang 4 'arguments = --start-timeout 15 probe' 'transfer_input_files = probe' \
        'hold = $INT(is_late)' 'is_late = $(Process) >= 2'
    first=$JOB
    submit_gang 4 'arguments = --start-timeout 15 probe' 'transfer_input_files = probe' \
        'hold = $INT(is_late)' 'is_late = $(Process) >= 2'
    wait_for eval '(($(on ap condor_q -allusers -run -af ProcId | wc -l) == 4))'
    as_user condor_release "$first" "$JOB"
    PATIENCE=400 wait_for has_left_queue
    for JOB in "$first" "$JOB"; do
        assert_equal "$(statuses)" '0 0 0 0'
        assert_json "mpi.$JOB.0.out" 'length == 4'
    done
    assert_has <(cat mpi.*.log) 'raise --start-timeout if it takes longer to get a slot'
    assert_has <(cat mpi.*.log) 'the gang gives its slots back'
    prints_nothing gang_files
}

@test "members that cannot reach the head fail together, and say why" {
    on ep1 nft 'add table ip wall; add chain ip wall in { type filter hook input priority 0; };
        add rule ip wall in ip saddr 10.77.0.3 drop'
    defer on ep1 nft delete table ip wall
    submit_gang 2 'arguments = --peer-timeout 600 probe' 'transfer_input_files = probe'
    assert_equal "$(statuses)" '125 125'
    assert_has "mpi.$JOB.0.err" '^htmpirun: node 1 \(ep2.pool.test\): cannot reach node 0 on port'
}

@test "a gang whose submit folder cannot be written says so" {
    mkdir -m 755 locked
    submit_gang 2 'arguments = --start-timeout 30 --mpi none true' 'initialdir = locked' \
        'output = /dev/null' 'error = /dev/null' "log = /home/user/$BATS_TEST_NUMBER/mpi.\$(Cluster).log"
    wait_for has_left_queue "$JOB"
    assert_has log 'return value 125'
    assert_has log 'htmpirun: node 0 .*putfile .*invitation'
    assert_lacks log 'disconnected'
}

@test "a gang that is never whole is held in the end, with the reason" {
    submit_gang 2 'arguments = --start-timeout 1 probe' 'transfer_input_files = probe' \
        'MY.HtmpirunGangRetry = [Setbacks = 7]' 'request_cpus = ProcId == 0 ? 1 : 99'
    wait_event 012
    assert_has <(job_attribute HoldReason) '^htmpirun: 8 times, the gang did not get or keep slots for all of its 2 jobs'
}
