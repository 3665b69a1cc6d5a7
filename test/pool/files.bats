#!/usr/bin/env bats
# What comes home from a job whose nodes have sandboxes.
# shellcheck disable=SC2016 # HTCondor's and the scripts' dollars

load helpers
load running
load files

setup_file() {
    pool_up ep1 ep2
}

rewritten_inputs() { # WRITER POLICY
    mkdir case
    transfer case empty.txt
    for ((round = 0; round < ${RACE_ROUNDS:-1}; round++)); do
        head -c 20000000 /dev/zero >case/restart
        : >empty.txt
        rm -f result
        give_to_user
        run_ranks "$2" 'transfer_output_files = case, empty.txt, result' "$(nodes_on ep1 ep2)" <<RANK
[ \$HTMPI_NODE = $1 ] || exit 0
yes $round | head -c 20000000 >case/restart
echo filled | tee empty.txt >result
RANK
        assert_exit 0
        assert_ran_once
        cmp case/restart <(yes $round | head -c 20000000)
        assert_equal "$(cat empty.txt result err.0 | xargs)" 'filled filled'
    done
}

@test "a rewritten input and a named output of node 0 come back whole, under WAIT_FOR_ALL" {
    under_each_way rewritten_inputs 0 "$WAIT_FOR_ALL"
}

@test "a rewritten input and a named output of node 1 come back whole, under the default policy" {
    under_each_way rewritten_inputs 1 "$DEFAULT_POLICY"
}

missing_output() {
    local policy=$WAIT_FOR_ALL
    [[ $WAY == copy ]] || policy=$DEFAULT_POLICY
    echo older >result
    give_to_user
    run_ranks "$policy" 'transfer_output_files = result, other' "$(nodes_on ep1 ep2)" <<<'touch other'
    assert_failure 125 'transfer_output_files names result, which the job has not written'
    assert_ran_once
    assert_equal "$(cat result other)" older
}

@test "a named output that nobody writes ends the job with a message, and spares an older one" {
    under_each_way missing_output
    run_job 'arguments = --no-such-option' "$WAIT_FOR_ALL" 'transfer_output_files = result' "$(nodes_on ep1 ep2)"
    assert_exit 2
}

failed_rank() {
    input setup.sh <<<'touch set-up.$_CONDOR_PROCNO'
    touch -d 2001-01-01 probe
    run_ranks 'environment = HTMPI_SETUP=setup.sh' "$WAIT_FOR_ALL" 'output = all.out' 'error = all.err' \
        "$(nodes_on ep1 ep2)" <<'RANK'
mkdir -p folder; touch folder/in.$HTMPI_NODE; chmod 700 probe
echo $HTMPI_NODE | tee file.$HTMPI_NODE
[ $HTMPI_NODE = 0 ] || { sleep 1; exit 3; }
RANK
    assert_exit 3
    assert_equal "$(sort all.out | cat - file.* | xargs) $(echo set-up.* folder*)" '0 1 0 1 set-up.0 set-up.1 folder*'
    assert_equal "$(date -r probe +%Y) $(grep -c '^htmpirun: .*status 3' all.err)" '2001 1'
}

@test "after a failed rank the default rule sends each new file and no input, and all nodes may name one output" {
    under_each_way failed_rank
}

own_names() {
    run_script 'transfer_output_files = own.$(Node), part/$(Node), common' \
        'transfer_output_remaps = "common = renamed"' "$(nodes_on ep1 ep2 ep1)" <<'SCRIPT'
mkdir part
htmpirun --report sh -c 'head -c ${HTMPI_NODE}0000000 /dev/zero >own.$HTMPI_NODE; echo raw >part/$HTMPI_NODE'
sed -i s/raw/final/ part/*
stat -c %s own.* >common
SCRIPT
    assert_exit 0
    assert_equal "$(stat -c %s own.* | xargs) / $(xargs <renamed)" '0 10000000 20000000 / 0 10000000 20000000'
    assert_equal "$(cat 0 1 2 | xargs)" 'final final final'
    assert_has err.0 "^files: ${WAY/auto/live}, "
}

@test "outputs with \$(Node) in their names are in the one directory, and come home as the script left them" {
    under_each_way own_names
}

@test "a node's own input and its own remap make the job use copies, and stay the node's" {
    mkdir 0 1 2
    for node in 0 1 2; do
        echo "$node" | tee "in.$node" >"$node/same-name"
    done
    run_ranks 'transfer_input_files = rank.sh, in.$(Node), $(Node)/same-name' 'arguments = --report sh rank.sh' \
        'machine_count = 3' 'request_cpus = 4' 'environment = HTMPI_RANKS_PER_NODE=1' <<'RANK'
echo in.* $(cat same-name) >saw.$HTMPI_NODE
RANK
    assert_exit 0
    assert_equal "$(cat saw.* | xargs)" 'in.0 0 in.1 1 in.2 2'
    assert_has err.0 '^files: copy, since node 1 has its own input in.1$'

    run_ranks 'transfer_output_files = same, common' 'arguments = --report sh rank.sh' \
        'transfer_output_remaps = "same = same.$(Node)"' "$(nodes_on ep1 ep2 ep1)" <<'RANK'
echo $HTMPI_NODE >same
[ $HTMPI_NODE != 2 ] || echo 2 >common
RANK
    assert_exit 0
    assert_equal "$(cat same.* common | xargs)" '0 1 2 2'
    assert_has err.0 '^files: copy, since node 1 has its own remap of same$'
}

in_own_folders() {
    run_job 'arguments = cp in result' 'initialdir = $(at)' 'transfer_input_files = in' "$WAIT_FOR_ALL" \
        "$(nodes_on ep1 ep2 ep1)"
}

@test "a node with an initialdir of its own shares nothing, and --files live refuses that" {
    ln -s . ep1
    mkdir ep2
    echo first >in
    echo second >ep2/in
    give_to_user
    use_files live
    in_own_folders
    assert_failure 125 '--files live cannot be had, since node 1 has its own initialdir'
    use_files auto
    in_own_folders
    assert_exit 0
    assert_equal "$(cat result ep2/result | xargs)" 'first second'
}

one_name() { # LINE...
    run_ranks "$@" "$(nodes_on ep1 ep2)" <<<'mkdir -p logs; echo $HTMPI_NODE | tee -a logs/all >>both; touch other'
}

@test "a name that two nodes append to is one file" {
    one_name
    assert_exit 0
    assert_equal "$(echo both*) $(sort both | xargs)" 'both 0 1'
}

@test "under copies it fails the job, and every version comes home, whatever transfer_output_files names" {
    use_files copy
    one_name
    assert_failure 125 'node 0 and node 1 wrote different contents to both.*--files off'
    assert_equal "$(grep '' both* logs* | xargs)" 'both:0 both.node1:1 logs_all.node0:0 logs_all.node1:1'
    rm both* logs*
    one_name 'transfer_output_files = other, missing' "$WAIT_FOR_ALL"
    assert_failure 125 'node 0 and node 1 wrote different contents to both'
    assert_ran_once
    assert_equal "$(grep '' both* logs* | xargs)" 'both.node0:0 both.node1:1 logs_all.node0:0 logs_all.node1:1'
}

# Node 1's wrapper ends last, so any copy of its own would replace node 0's file at home.
wrapper_finishes() { # LINE...
    install /dev/stdin wrapper <<'WRAPPER'
#!/bin/sh
mkdir out
htmpirun sh -c '[ $HTMPI_NODE = 0 ] || echo first | tee out/log >result'
htmpirun sh -c '[ $HTMPI_NODE = 1 ] || echo second >>result'
htmpirun sh -c 'exec 3>>opened; [ $HTMPI_NODE = 1 ] || echo written >&3'
htmpirun sh -c 'cat result opened >out/seen.$HTMPI_NODE'
echo $_CONDOR_PROCNO >wrapper.$_CONDOR_PROCNO
if [ $_CONDOR_PROCNO = 0 ]; then echo final | tee -a out/log >>result; cat out/seen.1; else sleep 2; fi
WRAPPER
    run_job 'executable = wrapper' 'transfer_executable = true' "$WAIT_FOR_ALL" "$@" "$(nodes_on ep1 ep2)"
    assert_exit 0
    assert_ran_once
    assert_equal "$(cat result opened wrapper.[01] | xargs) / $(xargs <out.0)" \
        'first second final written 0 1 / first second written'
}

@test "under a wrapper script only node 0 returns the common results, as its wrapper left them" {
    under_each_way wrapper_finishes
}

named_under_wrapper() {
    wrapper_finishes 'transfer_output_files = result, opened, out, wrapper.$(Node)'
    assert_equal "$(xargs <out/log) $(echo out/*)" 'first final out/log out/seen.0 out/seen.1'
}

@test "so it does if transfer_output_files names them" {
    under_each_way named_under_wrapper
}

logs_around() {
    input wrapper <<'WRAPPER'
#!/bin/sh
echo before >>log.$_CONDOR_PROCNO
htmpirun --mpi none cat log.1
[ $_CONDOR_PROCNO != 0 ] || { ls log.* >seen; sleep 1; }
echo after >>log.$_CONDOR_PROCNO
WRAPPER
    chmod +x wrapper
    run_job 'executable = wrapper' 'transfer_executable = true' "$WAIT_FOR_ALL" "$(nodes_on ep1 ep2)"
    assert_equal "$(cat out.0 seen log.1 | xargs)" 'before before log.0 before after'
}

@test "what another node's wrapper has made comes home as that wrapper left it" {
    under_each_way logs_around
}

# A large file is told from an input by its time, and the job's start by its streams.
changes_input() {
    input state < <(seq 20000 && echo step=0)
    input wrapper <<'WRAPPER'
#!/bin/sh
[ $_CONDOR_PROCNO != 0 ] || sed -i s/step=0/step=1/ state
exec htmpirun --mpi none sh -c 'tail -n 1 state'
WRAPPER
    chmod +x wrapper
    local streamed=('stream_output = true' 'stream_error = true' "$(nodes_on ep1 ep2)")
    run_job 'executable = wrapper' 'transfer_executable = true' 'transfer_output_files = ""' "${streamed[@]}"
    assert_equal "$(xargs <out.0)" 'step=1 step=1'
    run_script 'checkpoint_exit_code = 85' "${streamed[@]}" <<'SCRIPT'
! grep -q step=0 state || { sed -i s/step=0/step=2/ state; exit 85; }
htmpirun --mpi none tail -n 1 state
SCRIPT
    assert_equal "$(xargs <out.0)" 'step=2 step=2'
}

@test "an input that a wrapper or an earlier run has changed on node 0 reaches all, also with streamed output" {
    under_each_way changes_input
}

deletes_input() {
    input stale <<<old
    input wrapper <<'WRAPPER'
#!/bin/sh
[ $_CONDOR_PROCNO != 0 ] || rm stale
exec htmpirun --mpi none sh -c 'cat stale 2>/dev/null || echo gone'
WRAPPER
    chmod +x wrapper
    run_job 'executable = wrapper' 'transfer_executable = true' "$WAIT_FOR_ALL" "$(nodes_on ep1 ep2)"
    assert_equal "$(xargs <out.0)" 'gone gone'
}

@test "an input that node 0's wrapper has deleted is gone for all" {
    under_each_way deletes_input
}

keeps_own() {
    input common <<<moved
    input wrapper <<'WRAPPER'
#!/bin/sh
echo made >note.$_CONDOR_PROCNO
mkdir work
mv common work/common.$_CONDOR_PROCNO
exec htmpirun --mpi none sh -c 'cat note.$HTMPI_NODE work/common.$HTMPI_NODE'
WRAPPER
    chmod +x wrapper
    run_job 'executable = wrapper' 'transfer_executable = true' "$WAIT_FOR_ALL" "$(nodes_on ep1 ep2)"
    assert_equal "$(sort out.0 | xargs), $(cat note.1)" 'made made moved moved, made'
}

@test "what a wrapper that ends in exec has made or moved is there for its node's ranks" {
    under_each_way keeps_own
}

changes_wrappers_file() {
    input wrapper <<'WRAPPER'
#!/bin/sh
echo before >>notes.$_CONDOR_PROCNO
htmpirun --mpi none sh -c 'echo rank >>notes.$(((HTMPI_NODE + 1) % 3))' || exit
[ $_CONDOR_PROCNO != 0 ] || cat notes.? >total
[ $_CONDOR_PROCNO != 1 ] || sleep 2 # so that its copy arrives last
[ $_CONDOR_PROCNO != 2 ] || rm notes.2
WRAPPER
    chmod +x wrapper
    run_job 'executable = wrapper' 'transfer_executable = true' "$WAIT_FOR_ALL" "$(nodes_on ep1 ep1 ep2)"
    assert_equal "$(xargs <total)" 'before rank before rank before rank'
    cmp total <(cat notes.?)
}

@test "a state that a wrapper has begun on each node counts on through checkpoints" {
    input wrapper <<'WRAPPER'
#!/bin/sh
[ -e state.$_CONDOR_PROCNO ] || echo 0 >state.$_CONDOR_PROCNO
htmpirun --mpi none sh -c 'n=$(cat state.$HTMPI_NODE); echo $((n + 1)) >state.$HTMPI_NODE; [ $n = 2 ] || exit 85'
exit $?
WRAPPER
    chmod +x wrapper
    run_job 'executable = wrapper' 'transfer_executable = true' 'checkpoint_exit_code = 85' "$WAIT_FOR_ALL" "$(nodes_on ep1 ep1 ep2)"
    assert_equal "$(cat state.? | xargs)" '3 3 3'
}

@test "a folder that a wrapper has filled is part of the live directory" {
    input wrapper <<'WRAPPER'
#!/bin/sh
mkdir out
echo notes >out/notes
export OUT=$PWD/out
exec htmpirun --mpi none sh -c 'touch $OUT/part.$HTMPI_NODE; until [ "$(ls out | wc -l)" = 4 ]; do sleep 0.1; done'
WRAPPER
    chmod +x wrapper
    run_job 'executable = wrapper' 'transfer_executable = true' "$WAIT_FOR_ALL" "$(nodes_on ep1 ep1 ep2)"
    assert_exit 0
}

@test "a file of another node's wrapper that a rank has changed comes home with that change" {
    under_each_way changes_wrappers_file
}

@test "a wrapper that leaves the sandbox loses nothing there" {
    install -d -m 777 "$SHARED/project/results"
    printf '%s\n' '#!/bin/sh' 'mkdir results; cd /shared/project; exec htmpirun --no-such-option true' | install /dev/stdin wrapper
    run_job 'executable = wrapper' 'transfer_executable = true' 'transfer_output_files = results' "$(nodes_on ep1 ep2)"
    assert_exit 2
    [[ -d $SHARED/project/results ]]
}

odd_outputs() {
    pool_config execute 'MOUNT_UNDER_SCRATCH ='
    run_script 'transfer_output_files = latest/result, lock' "$WAIT_FOR_ALL" "$(nodes_on ep1 ep2)" <<'SCRIPT'
mkdir run1; ln -s run1 latest
htmpirun sh -c 'echo $HTMPI_NODE >$TMPDIR/scratch; [ $HTMPI_NODE = 0 ] || {
    head -c 20000000 /dev/zero >latest/result; echo 1 >lock; chmod 200 lock; mkdir shut; touch shut/in; chmod 500 shut; }'
echo final >latest/result
htmpirun sh -c 'cat $TMPDIR/scratch; stat -c %a lock shut shut/in'
chmod 600 lock
SCRIPT
    assert_exit 0
    assert_equal "$(cat result lock | xargs) $(sort out.0 | xargs)" 'final 1 0 1 200 200 500 500 644 644'
}

@test "modes travel, an output may be named through a link, and TMPDIR is private where it would be the sandbox" {
    under_each_way odd_outputs
}

@test "a result that node 0 cannot take, or with --files off does not, comes home whole from its node" {
    head -c 1000000 /dev/urandom >restart
    give_to_user
    transfer restart
    printf '%s\n' '#!/bin/sh' '[ $_CONDOR_PROCNO != 0 ] || ulimit -f 4000; exec htmpirun "$@"' | install /dev/stdin wrapper
    use_files copy
    run_ranks 'executable = wrapper' 'transfer_executable = true' 'transfer_output_files = restart' \
        'environment = HTMPI_MPI=none' "$(nodes_on ep1 ep2)" <<<'[ $HTMPI_NODE = 0 ] || yes | head -c 30000000 >restart'
    assert_failure 125 'node 0 .*cannot store restart: File too large'
    cmp restart <(yes | head -c 30000000)
    use_files off
    run_ranks 'transfer_output_files = result' "$(nodes_on ep1 ep2)" <<<'[ $HTMPI_NODE = 0 ] || echo whole >result'
    assert_exit 0
    assert_equal "$(cat result)" whole
}

@test "with --files end the nodes work apart, and node 0 returns every version" {
    use_files end
    one_name
    assert_exit 0
    assert_equal "$(grep '' both* | xargs)" 'both:0 both.node1:1'
    assert_has err.0 '^htmpirun: node 0 and node 1 wrote different contents to both'
}
