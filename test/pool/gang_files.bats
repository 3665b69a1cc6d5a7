#!/usr/bin/env bats
# A gang's one directory: what its steps see, what it saves, and what comes home.
# shellcheck disable=SC2016,SC2030,SC2031 # the dollars of HTCondor and scripts; each test's $JOB

load helpers
load running
load gang
load files

steps() {
    input best <<<old
    input steps.sh <<'SCRIPT'
set -e
together=0-2 results=results
[ $HTMPI_FILES != copy ] || together=0,2 results='results.$HTMPI_NODE'
htmpirun sh -c 'exec 3>>opened; [ $HTMPI_NODE != 0 ] || { echo written >&3; echo new >best; }'
mkdir -p tmp; echo data >tmp/in
htmpirun --report sh -c 'cat opened best $PWD/tmp/in >saw.$HTMPI_NODE'
for launch in mpirun direct; do htmpirun --launch $launch --nodes $together coherence fresh replace write_all; done
for i in 1 2 3 4 5 6; do mpirun -np 1 sh -c "echo $i >>$results" & done
wait
SCRIPT
    submit_gang 3 'arguments = --script steps.sh' 'transfer_input_files = coherence, best, steps.sh'
    assert_equal "$(statuses)" '0 0 0'
    assert_equal "$(cat saw.{0,1,2} best | xargs)" 'written new data written new data written new data new'
    assert_equal "$(grep -c '=0$' "mpi.$JOB.0.out") $(sort results* | xargs)" '6 1 2 3 4 5 6'
    assert_has "mpi.$JOB.0.err" "^files: ${WAY/auto/live}, "
}

@test "a gang's steps share their files, and its ranks too where they have one directory" {
    program coherence
    vary_sandboxes ep2
    under_each_way steps
}

@test "members write by a path that --setup has stored, and read no changed input by it unnoticed" {
    forbid user-namespaces ep2
    input setup.sh <<<'mkdir env; echo $PWD >env/path; export OWN=$PWD/env'
    input steps.sh <<'SCRIPT'
htmpirun --mpi none sh -c 'top=$(cat $OWN/path); cat $top/conf >$top/result.$HTMPI_NODE'
echo new >conf
[ $1 = none ] || htmpirun --mpi none --nodes $1 sh -c 'cat $(cat $OWN/path)/conf'
SCRIPT
    for node in none 1 2; do
        rm -f result.*
        input conf <<<old
        submit_gang 3 "arguments = --setup setup.sh --script steps.sh $node" 'transfer_input_files = conf, setup.sh, steps.sh'
        if [[ $node == none ]]; then
            assert_equal "$(statuses)" '0 0 0'
        else
            assert_equal "$(statuses)" '125 125 125'
            assert_has "mpi.$JOB.0.err" "node $node read conf after node 0 had changed it"
        fi
        assert_equal "$(cat result.* conf | xargs)" 'old old old new'
    done
}

resumes() {
    input setup.sh <<<'mkdir -p state; [ -e state/0 ] || echo 0 | tee state/0 >state/1'
    input steps.sh <<'SCRIPT'
htmpirun --mpi none sh -c 'cat state/$((1 - HTMPI_RANK)) >>/shared/rounds'
round=$(cat state/0)
[ $round != 2 ] || [ -e /shared/resumed ] || { touch /shared/waits; exec sleep 600; }
[ $round != 2 ] || exit 0
htmpirun --mpi none sh -c "echo $((round + 1)) >state/\$HTMPI_RANK; exit 85"
SCRIPT
    rm -f "$SHARED"/{rounds,resumed,waits}
    submit_gang 2 'arguments = --setup setup.sh --script steps.sh' 'transfer_input_files = setup.sh, steps.sh' \
        'checkpoint_exit_code = 85' 'transfer_output_files = state'
    wait_for test -e "$SHARED/waits"
    touch "$SHARED/resumed"
    as_user condor_vacate_job "$JOB.1"
    assert_equal "$(statuses)" '0 0'
    assert_equal "$(xargs <"$SHARED/rounds") / $(cat state/* | xargs)" '0 0 1 1 2 2 2 2 / 2 2'
}

@test "a gang resumes from its last checkpoint, not from what --setup makes, also after an eviction" {
    under_each_way resumes
}

@test "under copies, members that each save a state of one name fail, and every version comes home" {
    use_files copy
    input rank.sh <<<'[ ! -e state ] || exit 9; echo $HTMPI_NODE >state; exit 85'
    submit_gang 2 'arguments = --mpi none sh rank.sh' 'transfer_input_files = rank.sh' \
        'checkpoint_exit_code = 85' 'transfer_output_files = state, result'
    assert_equal "$(statuses) $(grep '' state* | xargs)" '125 125 state:0 state.node1:1'
    assert_has "mpi.$JOB.0.err" '^htmpirun: node 0 and node 1 wrote different contents to state'
}

# Member 1's wrapper ends last, so any copy of its own would replace node 0's file at home.
wrapper_finishes() {
    cp "$HTMPIRUN" .
    install /dev/stdin wrapper <<'WRAPPER'
#!/bin/sh
./htmpirun --mpi none sh -c '[ $HTMPI_NODE = 0 ] || echo raw >result'
if grep -q '^ProcId = 0$' $_CONDOR_JOB_AD; then echo final >>result; else sleep 2; fi
WRAPPER
    submit_gang 2 'executable = wrapper' 'transfer_input_files = htmpirun' 'transfer_output_files = result'
    assert_equal "$(statuses) $(xargs <result)" '0 0 raw final'
}

@test "under a wrapper script only node 0 returns a result, as its wrapper left it" {
    under_each_way wrapper_finishes
}

loses_large_packets() {
    rm -f "$SHARED"/{ready,dropping}
    input rank.sh <<'RANK'
touch /shared/ready
until [ -e /shared/dropping ]; do sleep 0.1; done
[ $HTMPI_NODE = 0 ] || head -c 20000000 /dev/urandom >big
RANK
    submit_gang 2 'arguments = --mpi none --peer-timeout 3 sh rank.sh' 'transfer_input_files = rank.sh'
    wait_for test -e "$SHARED/ready"
    drop_large_packets
    touch "$SHARED/dropping"
    assert_equal "$(statuses)" '125 125'
    pass_all_packets
    assert_has "mpi.$JOB.0.err" '^htmpirun: node 1 .*large packets'
}

@test "if large packets are dropped, a gang ends after --peer-timeout" {
    under_each_way loses_large_packets
}
