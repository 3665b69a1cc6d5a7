#!/usr/bin/env bats
# A wrapper script runs on every node, and makes files there before and after htmpirun.
# shellcheck disable=SC2016 # HTCondor's and the scripts' dollars

load helpers
load files

setup_file() {
    pool_up ep1 ep2 ep3
    vary_sandboxes ep2
}

# Standard input is the script. Node 1 works beside node 0, node 2 mounts in a namespace, and node 3
# by fusermount3.
run_wrapper() { # LINE...
    { printf '%s\n' '#!/bin/sh -e' 'node=$_CONDOR_PROCNO' && cat; } >wrapper
    chmod +x wrapper
    run_job 'executable = wrapper' 'transfer_executable = true' 'environment = HTMPI_MPI=none' \
        "$WAIT_FOR_ALL" "$@" "$(nodes_on ep1 ep1 ep2 ep3)"
    assert_exit 0
}

setup() {
    pool_setup
    forbid user-namespaces ep3
}

counts_of() { # FILE
    sort "$1" | uniq -c | xargs
}

common_names() {
    run_wrapper <<'WRAPPER'
echo header | tee table >notes
htmpirun sh -c 'echo $HTMPI_NODE >part.$HTMPI_NODE; [ $HTMPI_NODE != 0 ] || echo row >>notes'
if [ $node = 0 ]; then cat part.* >>table; else sleep 1; fi
echo done >>notes
WRAPPER
    assert_equal "$(xargs <table), $(xargs <notes)" 'header 0 1 2 3, header row done'
}

@test "of a result that every wrapper has begun, node 0's comes home" {
    under_each_way common_names
}

edits() {
    run_wrapper <<'WRAPPER'
mkdir case
echo old | tee top >case/params
chmod 555 case
[ $node != 0 ] || echo first | tee top >case/params
htmpirun cat top case/params
[ $node != 0 ] || echo later | tee top >case/params
htmpirun cat top case/params
cat top case/params >kept.$node
WRAPPER
    assert_equal "$(counts_of out.0), $(cat top)" '8 first 8 later, later'
    assert_equal "$(counts_of <(cat kept.?))" '2 later 6 old'
}

@test "what node 0's wrapper edits, before htmpirun or between two runs of it, reaches every rank and no other wrapper" {
    under_each_way edits
}

own_names() {
    mkdir data
    touch data/input
    give_to_user
    transfer data
    run_wrapper 'transfer_output_files = data, logs' <<'WRAPPER'
mkdir logs work
echo data >data/by.$node
echo work >work/by.$node
echo before >logs/by.$node
htmpirun sh -c 'cat data/by.$HTMPI_NODE; [ $HTMPI_NODE != 0 ] || cat work/by.*'
echo after >>logs/by.$node
[ $node != 0 ] || sleep 1
WRAPPER
    assert_equal "$(counts_of out.0), $(counts_of <(cat logs/*))" '4 data 4 work, 4 after 4 before'
    assert_equal "$(cd data && echo *)" 'by.0 by.1 by.2 by.3 input'
}

@test "a wrapper's own files in a new folder or an input's are there for ranks, and come home whole" {
    under_each_way own_names
}

stores_paths() {
    input mesh <<<mesh
    run_wrapper <<'WRAPPER'
mkdir env run
echo "cat $PWD/mesh" | tee env/tool >run/tool
ln -s $PWD/mesh link
ln -s $PWD/mesh run/link
htmpirun sh -ec 'cat link; sh env/tool'
cd run
htmpirun sh -ec 'cat link; sh tool'
WRAPPER
    assert_equal "$(counts_of out.0)" '16 mesh'
}

@test "a wrapper's file or link that names its sandbox works on every node, also from a folder in that" {
    under_each_way stores_paths
}

@test "a variable that names a wrapper's folder leads to the shared one" {
    input steps.sh <<'SCRIPT'
htmpirun sh -c 'echo $HTMPI_NODE >$OUT/part.$HTMPI_NODE'
htmpirun sh -c 'cat $OUT/part.*'
SCRIPT
    run_wrapper <<'WRAPPER'
mkdir out
echo notes >out/notes
OUT=$PWD/out exec htmpirun --script steps.sh
WRAPPER
    assert_equal "$(counts_of out.0)" '4 0 4 1 4 2 4 3'
}

@test "ranks of mounts read and then update an input, while another node's sandbox is watched" {
    input state.2 <<<0
    input state.3 <<<0
    run_wrapper <<'WRAPPER'
touch made
exec htmpirun sh -c 'f=state.$HTMPI_NODE; [ ! -e $f ] || echo $(($(cat $f) + 1)) >$f'
WRAPPER
    assert_equal "$(cat state.? | xargs)" '1 1'
}

in_subfolder() {
    run_wrapper 'transfer_output_files = run' <<'WRAPPER'
mkdir run
cd run
echo header $node >table
echo before >by.$node
htmpirun true
echo after >>by.$node
if [ $node = 0 ]; then echo result >>table; else sleep 1; fi
WRAPPER
    assert_equal "$(xargs <run/table), $(counts_of <(cat run/by.*))" 'header 0 result, 4 after 4 before'
}

@test "a wrapper that works in a named folder returns node 0's result, and each node's own log" {
    under_each_way in_subfolder
}

@test "a node's own output comes home from a folder that the script has made" {
    input steps.sh <<<'mkdir new; htmpirun sh -c "echo \$HTMPI_NODE >new/by.\$HTMPI_NODE"'
    run_wrapper 'transfer_output_files = new/by.$(Node)' <<<'touch made; exec htmpirun --script steps.sh'
    assert_equal "$(cat by.? | xargs)" '0 1 2 3'
}
