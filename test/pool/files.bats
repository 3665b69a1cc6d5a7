#!/usr/bin/env bats
# What comes home from a job whose nodes have sandboxes. RACE_ROUNDS says how often a race is run.
# shellcheck disable=SC2016 # HTCondor's and the scripts' dollars

load helpers
load running

setup_file() {
    pool_up ep1 ep2
}

DEFAULT_POLICY='MY.ParallelShutdownPolicy = "WAIT_FOR_NODE0"'

# Runs standard input as each rank's script.
run_ranks() { # LINE...
    cat >rank.sh
    [[ " ${TRANSFERS[*]} " == *rank.sh* ]] || transfer rank.sh
    run_job 'arguments = sh rank.sh' "$@"
}

# Files that the test makes have to be the submitter's, so that HTCondor can replace them.
give_to_user() {
    chown -R --reference=. .
}

assert_ran_once() {
    assert_equal "$(grep -c '^001 ' log) $(grep -c '^004 ' log)" '1 0'
}

rewritten_inputs() { # POLICY
    mkdir case
    transfer case empty.txt
    for ((round = 0; round < ${RACE_ROUNDS:-1}; round++)); do
        for writer in 0 1; do
            head -c 20000000 /dev/zero >case/restart
            : >empty.txt
            rm -f result
            give_to_user
            run_ranks "$1" 'transfer_output_files = case, empty.txt, result' "$(nodes_on ep1 ep2)" <<RANK
[ \$HTMPI_NODE = $writer ] || exit 0
yes $round | head -c 20000000 >case/restart
echo filled | tee empty.txt >result
RANK
            assert_exit 0
            assert_ran_once
            cmp case/restart <(yes $round | head -c 20000000)
            assert_equal "$(cat empty.txt result err.0 | xargs)" 'filled filled'
        done
    done
}

@test "a rewritten input and a named output of one node come back whole, under WAIT_FOR_ALL" {
    rewritten_inputs "$WAIT_FOR_ALL"
}

@test "a rewritten input and a named output of one node come back whole, under the default policy" {
    rewritten_inputs "$DEFAULT_POLICY"
}

@test "a script builds a program for its step, and reads what the ranks wrote" {
    cp "$TOP/examples/hello.c" .
    cat >steps.sh <<'SCRIPT'
set -e
mpicc -D_GNU_SOURCE -o hello hello.c
htmpirun sh -c './hello >/dev/null; echo $HTMPI_NODE >part.$HTMPI_NODE; touch $TMPDIR/own.$HTMPI_NODE'
cat part.* >whole
rm part.* hello
htmpirun sh -c 'ls $TMPDIR | grep own; cat whole'
SCRIPT
    transfer hello.c steps.sh
    for ((round = 0; round < ${RACE_ROUNDS:-1}; round++)); do
        for policy in "$WAIT_FOR_ALL" "$DEFAULT_POLICY"; do
            rm -f whole
            run_job 'arguments = --script steps.sh' "$policy" "$(nodes_on ep1 ep2 ep1)"
            assert_exit 0
            assert_equal "$(sort out.0 | xargs)" '0 0 0 1 1 1 2 2 2 own.0 own.1 own.2'
            assert_equal "$(xargs <whole) $(echo part* hello)" '0 1 2 part* hello'
            [[ ! -e hello ]]
        done
    done
}

@test "a named output that nobody writes ends the job with a message, and spares an older one" {
    echo older >result
    give_to_user
    for policy in "$WAIT_FOR_ALL" "$DEFAULT_POLICY"; do
        run_ranks "$policy" 'transfer_output_files = result, other' "$(nodes_on ep1 ep2)" <<<'touch other'
        assert_failure 125 'transfer_output_files names result, which the job has not written'
        assert_ran_once
        assert_equal "$(cat result other)" older
    done
    run_job 'arguments = --no-such-option' "$WAIT_FOR_ALL" 'transfer_output_files = result' "$(nodes_on ep1 ep2)"
    assert_exit 2
}

@test "after a failed rank the default rule sends each new file once, and no input" {
    echo 'touch set-up.$_CONDOR_PROCNO' >setup.sh
    transfer setup.sh
    touch -d 2001-01-01 probe
    run_ranks 'environment = HTMPI_SETUP=setup.sh' "$WAIT_FOR_ALL" "$(nodes_on ep1 ep2)" <<'RANK'
echo $HTMPI_NODE >both
mkdir folder; touch folder/in.$HTMPI_NODE; chmod 700 probe
[ $HTMPI_NODE = 0 ] || { sleep 1; exit 3; }
RANK
    assert_exit 3
    assert_equal "$(grep '' both* | xargs) $(echo set-up.* folder*)" 'both:0 both.node1:1 set-up.0 set-up.1 folder*'
    assert_equal "$(date -r probe +%Y)" 2001
}

@test "names and remaps with \$(Node) in them bring each node's own file, under the default policy too" {
    run_ranks 'transfer_output_files = own.$(Node), same, common' \
        'transfer_output_remaps = "same = same.$(Node); common = renamed"' "$(nodes_on ep1 ep2 ep2)" <<'RANK'
echo $HTMPI_NODE >same
head -c ${HTMPI_NODE}00000000 /dev/zero >own.$HTMPI_NODE
[ $HTMPI_NODE != 2 ] || echo 2 >common
RANK
    assert_exit 0
    assert_equal "$(cat same.* renamed | xargs) $(stat -c %s own.* | xargs)" '0 1 2 2 0 100000000 200000000'
    assert_empty err.0 err.2
    rm own.*
}

@test "all nodes may name one output and one error file" {
    run_ranks 'output = all.out' 'error = all.err' "$(nodes_on ep1 ep2)" <<<'echo $HTMPI_NODE | tee file.$HTMPI_NODE'
    assert_equal "$(sort all.out | cat - file.* all.err | xargs)" '0 1 0 1'
}

@test "under a wrapper script the nodes keep equal copies, and may go on" {
    install /dev/stdin wrapper <<'WRAPPER'
#!/bin/sh
htmpirun sh -c '[ $HTMPI_NODE = 0 ] || echo first >result'
htmpirun sh -c '[ $HTMPI_NODE = 1 ] || echo second >>result'
cp result copy.$_CONDOR_PROCNO
WRAPPER
    run_job 'executable = wrapper' 'transfer_executable = true' "$WAIT_FOR_ALL" "$(nodes_on ep1 ep2)"
    assert_equal "$(cat result copy.0 copy.1 | xargs)" 'first second first second first second'
}

@test "a checkpoint waits for every rank, is one set, survives an eviction, and is not logged as a failure" {
    cat >rank.sh <<'RANK'
count=$(cat state.0 2>/dev/null || echo 0)
[ "$(cat state.* 2>/dev/null | sort -u | wc -l)" -le 1 ] || exit 9
if [ $count = 2 ] && [ ! -e /shared/go ]; then echo waits; sleep 600; fi
[ $count != 3 ] || { echo finished >result; exit 0; }
sleep $HTMPI_NODE
echo $((count + 1)) >state.$HTMPI_NODE
exit 85
RANK
    transfer rank.sh
    rm -f "$SHARED/go"
    submit 'arguments = sh rank.sh' 'checkpoint_exit_code = 85' "$(nodes_on ep1 ep2)"
    wait_for has_printed waits 2
    as_user condor_vacate_job "$JOB"
    wait_event 004
    touch "$SHARED/go"
    wait_job
    assert_exit 0
    assert_equal "$(cat state.* result | xargs)" '3 3 finished'
    assert_lacks log 'status 85'
    assert_lacks err.0 'status 85'
}

shadow_failures() {
    grep -ac 'File transfer failed' "$POOL_STATE/hosts/ap/log/ShadowLog" || true
}

@test "large checkpoints of three nodes do not break each other on the way to the spool" {
    local before
    before=$(shadow_failures)
    run_ranks 'checkpoint_exit_code = 85' 'request_disk = 200MB' "$WAIT_FOR_ALL" "$(nodes_on ep1 ep2 ep2)" <<'RANK'
count=$(cat count 2>/dev/null || echo 0)
[ $count != 4 ] || exit 0
head -c $((10000000 + count)) /dev/zero >state.$HTMPI_NODE
echo $((count + 1)) >count
exit 85
RANK
    assert_exit 0
    assert_equal "$(stat -c %s state.* | xargs) $(shadow_failures)" "10000003 10000003 10000003 $before"
    [[ ! -e htmpirun.turn ]]
}

both_hosts() { # ROUND
    on "ep$((1 + $1 % 2))" condor_vacate
    on "ep$((2 - $1 % 2))" condor_vacate || true # it may have no claim
}

host_of_node_0() {
    assert_equal "$(grep -o 'alias=ep[12]' log | sort -u | wc -l)" 2
    on "$(sed -n 's/.*Node 0 executing.*alias=\(ep[12]\).*/\1/p' log | tail -n 1)" condor_vacate
}

vacates() { # WHO LINE...
    cat >rank.sh <<'RANK'
mkdir -p saved
[ ! -e saved/1 ] || exit 0
save() { until [ -e /shared/told ]; do sleep 0.1; done; head -c 20000000 /dev/zero >saved/$HTMPI_NODE; }
trap 'save; exit' TERM
echo waits; while :; do sleep 0.1; done
RANK
    transfer rank.sh
    for ((round = 0; round < ${RACE_ROUNDS:-1}; round++)); do
        rm -rf saved "$SHARED/told"
        submit 'arguments = sh rank.sh' 'when_to_transfer_output = on_exit_or_evict' 'transfer_output_files = saved' \
            'request_disk = 200MB' "${@:2}"
        wait_for has_printed waits 3
        "$1" "$round"
        touch "$SHARED/told"
        wait_event 004
        wait_job
        assert_exit 0
        assert_equal "$(stat -c %s saved/* | xargs)" '20000000 20000000 20000000'
    done
}

@test "when the hosts vacate, a named folder is saved whole, and every queue line resumes from it" {
    vacates both_hosts "$(nodes_on ep1 ep2 ep2)"
}

@test "when the hosts vacate, a named folder is saved whole, under WAIT_FOR_ALL, and if no node has a file of its own" {
    vacates both_hosts "$WAIT_FOR_ALL" 'output = out.0' 'error = err.0' 'machine_count = 3'
}

@test "when only node 0's host vacates, all nodes resume from what it has saved" {
    vacates host_of_node_0 'machine_count = 3' 'request_cpus = 4' 'arguments = --ranks-per-node 1 sh rank.sh'
}

@test "where TMPDIR would be the sandbox, it is still private" {
    pool_config execute 'MOUNT_UNDER_SCRATCH ='
    run_ranks "$(nodes_on ep1 ep2)" <<<'echo $HTMPI_NODE >$TMPDIR/scratch'
    assert_exit 0
    assert_equal "$(echo scratch* && cat err.0)" 'scratch*'
}

@test "an output is whole if it is unreadable to its owner, named through a link, or the script edits a node's own" {
    cat >steps.sh <<'SCRIPT'
mkdir run1; ln -s run1 latest
htmpirun sh -c 'echo raw >own.$HTMPI_NODE; [ $HTMPI_NODE = 0 ] || {
    head -c 50000000 /dev/zero >latest/result; echo 1 >lock; chmod 200 lock; mkdir shut; touch shut/in; chmod 500 shut; }'
echo final >latest/result
sed -i s/raw/final/ own.*
htmpirun stat -c %a lock shut shut/in
SCRIPT
    transfer steps.sh
    run_job 'arguments = --script steps.sh' 'transfer_output_files = latest/result, own.$(Node)' \
        "$WAIT_FOR_ALL" "$(nodes_on ep1 ep2)"
    assert_exit 0
    assert_equal "$(stat -c %s result) $(cat own.* | xargs) $(sort out.0 | xargs)" '6 final final 200 200 500 500 644 644'
}

@test "a wrapper that leaves the sandbox loses nothing there, and its last word on node 0's file stands" {
    install -d -m 777 "$SHARED/project/results"
    printf '%s\n' '#!/bin/sh' 'mkdir results; cd /shared/project; exec htmpirun --no-such-option true' | install /dev/stdin wrapper
    run_job 'executable = wrapper' 'transfer_executable = true' 'transfer_output_files = results' "$(nodes_on ep1 ep2)"
    assert_exit 2
    [[ -d $SHARED/project/results ]]
    install /dev/stdin wrapper <<'WRAPPER'
#!/bin/sh
htmpirun sh -c '[ $HTMPI_NODE = 1 ] || echo raw >result; echo $HTMPI_NODE >same'
mv same same.$_CONDOR_PROCNO
if [ $_CONDOR_PROCNO = 0 ]; then echo final >result; else sleep 2; fi
WRAPPER
    run_job 'executable = wrapper' 'transfer_executable = true' "$WAIT_FOR_ALL" "$(nodes_on ep1 ep2)"
    assert_equal "$(cat result same.0 same.1 | xargs)" 'final 0 1'
}

@test "a result that node 0 cannot take, or with --files off does not, comes home whole from its node" {
    head -c 1000000 /dev/urandom >restart
    give_to_user
    transfer restart
    printf '%s\n' '#!/bin/sh' '[ $_CONDOR_PROCNO != 0 ] || ulimit -f 4000; exec htmpirun "$@"' | install /dev/stdin wrapper
    run_ranks 'executable = wrapper' 'transfer_executable = true' 'transfer_output_files = restart' \
        'environment = HTMPI_MPI=none' "$(nodes_on ep1 ep2)" <<<'[ $HTMPI_NODE = 0 ] || yes | head -c 30000000 >restart'
    assert_failure 125 'node 0 .*cannot store restart: File too large'
    cmp restart <(yes | head -c 30000000)
    run_ranks 'environment = HTMPI_FILES=off' 'transfer_output_files = result' "$(nodes_on ep1 ep2)" \
        <<<'[ $HTMPI_NODE = 0 ] || echo whole >result'
    assert_exit 0
    assert_equal "$(cat result)" whole
    rm restart
}
