#!/usr/bin/env bats
# A job's life in HTCondor: late nodes, removal, eviction, restarts and output.
# shellcheck disable=SC2016 # HTCondor's and the scripts' dollars

load helpers
load running

setup_file() {
    pool_boot ep1 ep2
    pool_config access 'MASTER_BACKOFF_CONSTANT = 1'
    # With match passwords, HTCondor (23.9) reconnects to node 0 alone after a schedd's crash.
    pool_config all 'SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION = false'
    pool_start
}

# Holds back one node, as a slow transfer of its input would, until /shared/go exists.
stall_node() {
    rm -f "$SHARED/go"
    install /dev/stdin "$SHARED/stall" <<WRAPPER
#!/bin/sh
while [ "\$_CONDOR_PROCNO" = $1 ] && [ ! -e /shared/go ]; do sleep 0.1; done
exec "\$@"
WRAPPER
    pool_config execute 'USER_JOB_WRAPPER = /shared/stall'
}

@test "a node that never arrives ends the job at --start-timeout, and is named" {
    stall_node 2
    submit 'arguments = --start-timeout 2 probe' "$WAIT_FOR_ALL" "$(nodes_on ep1 ep2 ep1)"
    wait_event 'did not arrive'
    touch "$SHARED/go"
    wait_job
    assert_failure 125 'node 2 did not arrive within 2 s'
    assert_equal "$(grep -c 'return value 125' log)" 4
}

@test "a slow node is waited for, with a line in the event log" {
    stall_node 1
    submit 'arguments = probe' "$(nodes_on ep1 ep2)"
    wait_event 'htmpirun: waiting for node 1'
    touch "$SHARED/go"
    wait_job
    assert_exit 0
    assert_ranks 'length == 2'
    assert_empty err.0
}

@test "a restarted job ignores the invitation of its earlier attempt" {
    stall_node 2
    submit 'arguments = probe' "$(nodes_on ep1 ep2 ep1)"
    wait_for on ap sh -c 'ls /var/spool/condor/*/*/*/htmpirun.invitation'
    on ap sh -c 'stat -c %a /var/spool/condor/*/*/*/htmpirun.invitation' >mode
    assert_equal "$(cat mode)" 600
    signal_on ep1 STOP htmpirun # so that it cannot take the invitation back
    as_user condor_hold "$JOB"
    wait_event 012
    signal_on ep1 KILL htmpirun
    stall_node 0
    wait_for slots_are_settled
    started=$(grep -c '^014 ' log)
    as_user condor_release "$JOB"
    wait_event 014 $((started + 3))
    wait_for on ep2 pgrep -x htmpirun
    touch "$SHARED/go"
    wait_event 005
    assert_exit 0
    assert_ranks 'length == 3'
    run -2 on ap sh -c 'ls /var/spool/condor/*/*/*/htmpirun.*'
}

saved_once() {
    wait_for test -s "$SHARED/$1/checkpoint.0" -a -s "$SHARED/$1/checkpoint.3"
    wait_for has_no_leftovers
    assert_equal "$(cat "$SHARED/$1"/checkpoint.* | xargs)" \
        'rank 0 got 1 rank 1 got 1 rank 2 got 1 rank 3 got 1'
}

start_saving_job() { # FOLDER
    install -d -m 777 "$SHARED/$1"
    start_waiting_job wait "--wdir /shared/$1" 'request_cpus = 2' "$(nodes_on ep1 ep2)"
    wait_for has_printed waits 4
}

@test "condor_rm gives every rank the signal once, and time to save, under Open MPI 5" {
    start_saving_job removed
    as_user condor_rm "$JOB"
    saved_once removed
}

@test "condor_hold gives every rank the signal once, and time to save, under Open MPI 4.1" {
    use_mpi ompi4
    start_saving_job held
    as_user condor_hold "$JOB"
    saved_once held
}

@test "condor_vacate_job gives every rank the signal once, and time to save" {
    start_saving_job vacated
    as_user condor_vacate_job "$JOB"
    wait_event 004
    as_user condor_hold "$JOB"
    saved_once vacated
}

# Only then does HTCondor transfer files: it answers condor_vacate_job with a fast shutdown.
@test "when the hosts vacate, checkpoints come back, and a stubborn rank is killed after --grace" {
    start_waiting_job stubborn '--grace 2' 'request_cpus = 2' "$WAIT_FOR_ALL" \
        'when_to_transfer_output = on_exit_or_evict' "$(nodes_on ep1 ep2)"
    wait_for has_printed waits 4
    on ep1 condor_vacate
    on ep2 condor_vacate
    wait_event 004
    on ap find /var/spool/condor -path "*cluster$JOB.proc0*" -type f -printf '%f\n' | sort >spooled
    assert_equal "$(grep -v ^_condor spooled | xargs)" 'checkpoint.0 checkpoint.2 checkpoint.3'
}

@test "one host's vacating stops all ranks, and on_exit_remove then has the job run again" {
    start_waiting_job wait '' 'on_exit_remove = ExitCode =!= 143' "$(nodes_on ep1 ep2)"
    on ep2 condor_vacate
    wait_event 001 2
    assert_has log 'htmpirun: node 1 .*stopped by signal 15'
    assert_lacks log '^005 '
}

@test "SIGUSR1 to any node reaches every rank once, and kill_sig starts the grace" {
    start_waiting_job wait '--grace 1' 'kill_sig = SIGUSR2' "$(nodes_on ep1 ep2)"
    signal_on ep2 USR1 htmpirun
    signal_on ep1 USR1 htmpirun
    wait_for has_printed 'got signal 10' 2
    signal_on ep2 USR2 htmpirun
    wait_job
    assert_failure 140 'node 1 .*stopped by signal 12'
    assert_equal "$(grep -c 'signal 10' out.0) $(grep -c 'signal 12' out.0)" '2 2'
}

# On an orderly restart, the dedicated scheduler gives up its claims, which ends any parallel job.
@test "a schedd that crashes and comes back finds the job running" {
    rm -f "$SHARED/go"
    printf '%s\n' 'echo waits; until [ -e /shared/go ]; do sleep 0.1; done; exec ./probe' >wait.sh
    transfer wait.sh
    submit 'arguments = sh wait.sh' "$WAIT_FOR_ALL" 'machine_count = 2' \
        'requirements = Machine == "ep1.pool.test"'
    wait_for has_printed waits 2
    wait_event 001
    wait_for eval '(($(on ap condor_status -constraint DynamicSlot -af Name | wc -l) == 2))'
    on ap pkill -KILL --exact 'condor_schedd|condor_shadow'
    wait_for has_lines 'Reconnect SUCCESS' 2 "$POOL_STATE/hosts/ap/log/ShadowLog"
    touch "$SHARED/go"
    wait_job
    assert_exit 0
    assert_lacks log '^004 '
}

@test "under the default policy every node's files come back, and one output file has all output" {
    seq 1000 >input
    cat >rank.sh <<'RANK'
head -c 30000000 /dev/zero >result.$HTMPI_NODE
echo "rank $HTMPI_RANK read $(wc -l)" >&2
yes "$(printf %099d $HTMPI_RANK)" | head -n 340000
RANK
    transfer rank.sh
    run_job 'arguments = sh rank.sh' 'input = input' 'output = all.out' 'error = all.err' \
        "$(nodes_on ep1 ep2 ep2)"
    assert_exit 0
    assert_equal "$(stat -c %s result.* | xargs)" '30000000 30000000 30000000'
    assert_equal "$(sort all.err | xargs)" 'rank 0 read 1000 rank 1 read 0 rank 2 read 0'
    assert_equal "$(awk '{n[$0]++} END {for (l in n) print l + 0, n[l]}' all.out | sort | xargs)" \
        '0 340000 1 340000 2 340000'
    rm result.* all.out
}

@test "under WAIT_FOR_ALL too, a late node's empty output does not replace the head's" {
    run_job "arguments = \"sh -c 'echo hello; head -c \$(Node)00000000 /dev/zero >big'\"" \
        'output = all.out' "$WAIT_FOR_ALL" "$(nodes_on ep1 ep2)"
    assert_equal "$(xargs <all.out)" 'hello hello'
    rm big
}

@test "with Chirp switched off the job stops at once and names the knob" {
    pool_config all 'ENABLE_CHIRP = false'
    run_job 'arguments = probe' "$WAIT_FOR_ALL" "$(nodes_on ep1 ep2)"
    assert_exit 125
    assert_has err.0 '^htmpirun: node 0 .*ENABLE_CHIRP'
}
