#!/usr/bin/env bats
# What a parallel job saves at a checkpoint or an eviction, and what its nodes resume from.
# shellcheck disable=SC2016 # HTCondor's and the scripts' dollars

load helpers
load running
load files

setup_file() {
    pool_up ep1 ep2
}

# The job restarts twice in its sandboxes, and then in new ones. Each run checks all that the last
# one left: `case` is an input and an output, and --setup makes the first state in three ways.
resumes() { # LINE...
    mkdir case
    echo 0 >case/count
    cat >case/setup.sh <<'SETUP'
[ -e count ] || echo 0 >count
touch history
mkdir -p state empty
[ -e state/0 ] || { echo 0 >state/0; echo 0 >state/1; }
sed -i "s/NODE/$_CONDOR_PROCNO/" config
echo $_CONDOR_PROCNO >node
SETUP
    input config <<<NODE
    input steps.sh <<'SCRIPT'
htmpirun sh -c 'echo $HTMPI_NODE: $(cat node count case/count state/* empty/* 2>/dev/null) $(wc -l <history)' >>/shared/seen
count=$(($(cat count) + 1))
if [ $count = 3 ] && [ ! -e /shared/go ]; then echo waits; sleep 600; fi
[ $count != 4 ] || exit 0
htmpirun sh -c "echo $count >state/\$HTMPI_NODE
    [ \$HTMPI_NODE = 0 ] || echo $count | tee count case/count empty/count >>history"
exit 85
SCRIPT
    transfer case
    give_to_user
    rm -f "$SHARED"/{go,seen}
    submit 'arguments = --setup case/setup.sh --script steps.sh' 'checkpoint_exit_code = 85' "$@"
    wait_for eval 'has_printed waits 1 || has_ended'
    has_ended || as_user condor_vacate_job "$JOB"
    wait_event '^00[45] '
    touch "$SHARED/go"
    wait_job
    assert_exit 0
    for node in 0 1; do
        assert_equal "$(sed -n "s/^$node: $node //p" "$SHARED/seen" | paste -sd,)" \
            '0 0 0 0 0,1 1 1 1 1 1,2 2 2 2 2 2,2 2 2 2 2 2,3 3 3 3 3 3'
    done
    assert_equal "$(cat count state/* history | xargs)" '3 3 3 1 2 3'
    assert_lacks log 'status 85'
    assert_lacks err.0 'status 85'
}

@test "every node resumes from a checkpoint, not from what --setup makes, also after an eviction" {
    under_each_way resumes 'transfer_output_files = count, history, case, state, empty' "$(nodes_on ep1 ep2)"
}

@test "so it does with transfer_checkpoint_files, and one queue line" {
    under_each_way resumes 'transfer_checkpoint_files = count, history, case, state, empty' \
        'transfer_output_files = count, history, state' 'machine_count = 2' 'request_cpus = 5' \
        'environment = HTMPI_RANKS_PER_NODE=1'
}

shadow_failures() {
    grep -ac 'File transfer failed' "$POOL_STATE/hosts/ap/log/ShadowLog" || true
}

late_ranks() {
    local before
    before=$(shadow_failures)
    input setup.sh <<'SETUP'
[ -d tools ] || { mkdir tools; echo "$PWD" >tools/home; }
SETUP
    run_ranks 'checkpoint_exit_code = 85' 'request_disk = 200MB' 'environment = HTMPI_SETUP=setup.sh' \
        "$WAIT_FOR_ALL" "$(nodes_on ep1 ep2 ep2)" <<'RANK'
[ -d "$(cat tools/home)/tools" ] || exit 9
count=$(cat count.$HTMPI_NODE 2>/dev/null || echo 0)
[ $count != 2 ] || exit 0
[ $HTMPI_NODE != 1 ] || sleep 1
head -c $((10000000 + count)) /dev/zero >state.$HTMPI_NODE
echo $((count + 1)) >count.$HTMPI_NODE
exit 85
RANK
    assert_exit 0
    assert_equal "$(stat -c %s state.* | xargs) $(shadow_failures)" "10000001 10000001 10000001 $before"
    [[ ! -e htmpirun.turn ]]
}

@test "a checkpoint waits for every rank, breaks no transfer, and leaves a folder that --setup makes once" {
    vary_sandboxes ep2
    under_each_way late_ranks
}

@test "under copies, nodes that each save a state of one name fail the job, and are told of --files off" {
    use_files copy
    run_ranks 'checkpoint_exit_code = 85' 'transfer_output_files = state, result' "$WAIT_FOR_ALL" \
        "$(nodes_on ep1 ep2)" <<<'[ ! -e state ] || exit 9; echo $HTMPI_NODE >state; exit 85'
    assert_failure 125 'node 0 and node 1 wrote different contents to state.*--files off'
    assert_ran_once
    assert_equal "$(grep '' state* | xargs)" 'state:0 state.node1:1'
}

@test "each node keeps its own inputs over a checkpoint, also a folder's contents" {
    for node in 0 1; do
        mkdir "node$node"
        echo "$node" | tee "in.$node" "node$node/same-name" >"node$node/only.$node"
    done
    rm node0/only.0
    run_ranks 'transfer_input_files = rank.sh, in.$(Node), node$(Node)/' 'checkpoint_exit_code = 85' \
        "$(nodes_on ep1 ep2)" <<'RANK'
[ ! -e saw.$HTMPI_NODE ] || done=yes
cat in.* same-name only.* 2>/dev/null >>saw.$HTMPI_NODE
[ $done ] || exit 85
RANK
    assert_exit 0
    assert_equal "$(xargs <saw.0) / $(xargs <saw.1)" '0 0 0 0 / 1 1 1 1 1 1'
}

@test "with --files end every node resumes from all nodes' files" {
    use_files end
    run_ranks 'checkpoint_exit_code = 85' "$(nodes_on ep1 ep2)" \
        <<<'[ -e state.$HTMPI_NODE ] || { echo $HTMPI_NODE >state.$HTMPI_NODE; exit 85; }; cat state.*'
    assert_exit 0
    assert_equal "$(sort out.0 | cat - state.* | xargs)" '0 0 1 1 0 1'
}

own_states() { # LINE...
    run_ranks 'checkpoint_exit_code = 85' "$WAIT_FOR_ALL" "$@" "$(nodes_on ep1 ep2)" <<'RANK'
[ ! -e $STATE ] || { echo $HTMPI_NODE resumes from $(cat $STATE); exit; }
echo $HTMPI_NODE >$STATE
exit 85
RANK
    assert_exit 0
    assert_equal "$(sort out.0 | xargs)" '0 resumes from 0 1 resumes from 1'
}

@test "with --files off each node resumes from its own state of one name" {
    use_files off
    own_states 'environment = STATE=state' 'transfer_output_files = ""'
}

@test "a state whose name has \$(Node) in it is saved, and is there again" {
    under_each_way own_states 'environment = STATE=state.$(Node)' 'transfer_output_files = state.$(Node)'
}

# Node 1 ends last, so any copy of its own would replace node 0's file at home.
spooled_state() {
    install /dev/stdin wrapper <<'WRAPPER'
#!/bin/sh
echo $_CONDOR_PROCNO >own.$_CONDOR_PROCNO
mkdir -p tools; echo $_CONDOR_PROCNO >tools/node.$_CONDOR_PROCNO
htmpirun --ranks-per-node 1 sh rank.sh
status=$?
[ $_CONDOR_PROCNO = 0 ] || [ $status != 0 ] || sleep 2
exit $status
WRAPPER
    input rank.sh <<'RANK'
[ "$(cat own.$HTMPI_NODE tools/node.$HTMPI_NODE | uniq -d)" = $HTMPI_NODE ] || exit 9
[ $HTMPI_NODE = 0 ] || exit 0
[ -e state ] || { echo saved >state; exit 85; }
[ -e /shared/resumed ] || { echo waits; exec sleep 600; }
echo finished >>state
RANK
    rm -f "$SHARED/resumed"
    submit 'checkpoint_exit_code = 85' 'machine_count = 2' 'request_cpus = 5' "$WAIT_FOR_ALL" \
        'executable = wrapper' 'transfer_executable = true'
    wait_for has_printed waits 1
    as_user condor_vacate_job "$JOB"
    wait_event 004
    touch "$SHARED/resumed"
    wait_job
    assert_exit 0
    assert_equal "$(xargs <state)" 'saved finished'
}

@test "a wrapper's files stay each node's, and only node 0 returns what all got back from the spool" {
    under_each_way spooled_state
}

both_hosts() { # ROUND
    on "ep$((1 + $1 % 2))" condor_vacate
    on "ep$((2 - $1 % 2))" condor_vacate || true # it may have no claim
}

host_of_node_0() {
    assert_equal "$(grep -o 'alias=ep[12]' log | sort -u | wc -l)" 2
    on "$(sed -n 's/.*Node 0 executing.*alias=\(ep[12]\).*/\1/p' log | tail -n 1)" condor_vacate
}

@test "a wrapper that exits late does not replace the folder that node 0 has saved" {
    install /dev/stdin wrapper <<'WRAPPER'
#!/bin/sh
mkdir -p saved
htmpirun --ranks-per-node 1 sh rank.sh
status=$?
[ $_CONDOR_PROCNO = 0 ] || sleep 1
exit $status
WRAPPER
    input rank.sh <<'RANK'
[ ! -e /shared/resumed ] || exec cat saved/$HTMPI_NODE
[ -e saved/$HTMPI_NODE ] || { echo state >saved/$HTMPI_NODE; exit 85; }
echo waits; exec sleep 600
RANK
    rm -f "$SHARED/resumed"
    submit 'checkpoint_exit_code = 85' 'transfer_output_files = saved' 'machine_count = 2' 'request_cpus = 5' \
        "$WAIT_FOR_ALL" 'executable = wrapper' 'transfer_executable = true'
    wait_for has_printed waits 2
    as_user condor_vacate_job "$JOB"
    wait_event 004
    touch "$SHARED/resumed"
    wait_job
    assert_exit 0
    assert_equal "$(cat saved/* | xargs)" 'state state'
}

vacates() { # WHO LINE...
    input setup.sh <<<'mkdir -p saved; [ -e saved/1 ] || echo fresh >saved/1'
    input rank.sh <<'RANK'
[ $(wc -c <saved/1) = 6 ] || exit 0
save() { until [ -e /shared/told ]; do sleep 0.1; done; head -c 20000000 /dev/zero >saved/$HTMPI_NODE; }
trap 'save; exit' TERM
echo waits; while :; do sleep 0.1; done
RANK
    for ((round = 0; round < ${RACE_ROUNDS:-1}; round++)); do
        rm -rf saved "$SHARED/told"
        submit 'arguments = sh rank.sh' 'when_to_transfer_output = on_exit_or_evict' 'transfer_output_files = saved' \
            'request_disk = 200MB' 'environment = HTMPI_SETUP=setup.sh' "${@:2}"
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
    under_each_way vacates both_hosts "$(nodes_on ep1 ep2 ep2)"
}

@test "so it is under WAIT_FOR_ALL, and if no node has a file of its own" {
    vacates both_hosts "$WAIT_FOR_ALL" 'output = out.0' 'error = err.0' 'machine_count = 3'
}

@test "what ranks save by a path that --setup has stored is there after a vacating" {
    forbid user-namespaces ep2
    input setup.sh <<<'mkdir -p env saved; echo $PWD >env/path; export OWN=$PWD/env'
    input rank.sh <<'RANK'
saved=$(cat $OWN/path)/saved
[ ! -e saved/0 ] || exec cat $saved/$HTMPI_NODE
trap 'until [ -e /shared/told ]; do sleep 0.1; done; echo state $HTMPI_NODE >$saved/$HTMPI_NODE; exit' TERM
echo waits; while :; do sleep 0.1; done
RANK
    rm -f "$SHARED/told"
    submit 'arguments = --setup setup.sh sh rank.sh' 'when_to_transfer_output = on_exit_or_evict' \
        'transfer_output_files = saved' "$(nodes_on ep1 ep1 ep2)"
    wait_for has_printed waits 3
    both_hosts 0
    touch "$SHARED/told"
    wait_event 004
    wait_job
    assert_exit 0
    assert_equal "$(grep state out.0 | sort | xargs), $(cat saved/* | xargs)" 'state 0 state 1 state 2, state 0 state 1 state 2'
}

@test "when only node 0's host vacates, all nodes resume from what it has saved" {
    under_each_way vacates host_of_node_0 'machine_count = 3' 'request_cpus = 4' 'arguments = --ranks-per-node 1 sh rank.sh'
}
