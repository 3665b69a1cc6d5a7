#!/usr/bin/env bats
# What the steps and the ranks of a parallel job see of each other's files.
# shellcheck disable=SC2016 # HTCondor's and the scripts' dollars

load helpers
load running
load files

setup_file() {
    pool_up ep1 ep2
}

# A sandbox is named after its starter's process id.
set_next_pids() { # OF-EP1 OF-EP2
    wait_for slots_are_settled
    on ep1 sh -c "echo $1 >/proc/sys/kernel/ns_last_pid"
    on ep2 sh -c "echo $2 >/proc/sys/kernel/ns_last_pid"
}

steps() { # NUMBER-OF-PATHS-FOR-A-SLOT
    set_next_pids $((BATS_TEST_NUMBER * 2000)) $((BATS_TEST_NUMBER * 2000 + ($1 - 1) * 1000))
    cp "$TOP/examples/hello.c" .
    transfer hello.c
    input data <<<input
    input setup.sh <<'SETUP'
mkdir tools results
echo $_CONDOR_PROCNO | tee tools/node >node
echo "$PWD" >>/shared/sandboxes
export TOOLS=$PWD/tools RESULTS=$PWD/results DATA=$PWD/data
SETUP
    rm -f "$SHARED/sandboxes"
    run_script 'environment = HTMPI_SETUP=setup.sh' "$(nodes_on ep1 ep2 ep1 ep2)" <<'SCRIPT'
set -e
step() { name=$1; shift; echo "$name:" $(htmpirun "$@" | sort); }
mpicc -D_GNU_SOURCE -o hello hello.c
for launch in mpirun direct; do htmpirun --launch $launch --report $PWD/hello >/dev/null; done
htmpirun sh -c 'echo $HTMPI_NODE >part.$HTMPI_NODE; touch $TMPDIR/own.$HTMPI_NODE'
cat part.* >whole
rm part.* hello
step parts sh -c 'ls $TMPDIR | grep own; ls | grep -e part -e hello$; tr -d "\n" <whole; echo'

htmpirun sh -c 'exec 3>>opened; [ $HTMPI_NODE != 0 ] || echo written >&3'
step opened cat opened

mkdir -p tmp; echo data >tmp/in
step tmp cat tmp/in

echo changed >data
step argument cat $PWD/data
step variables sh -c 'cat $DATA $_CONDOR_SCRATCH_DIR/data | uniq'
htmpirun sh -c 'touch $RESULTS/by-setup.$HTMPI_NODE $_CONDOR_SCRATCH_DIR/results/by-condor.$HTMPI_NODE'
echo results: $(ls results)
step tools sh -c 'echo $HTMPI_NODE=$(cat $TOOLS/node)'
step ads sh -c 'echo $HTMPI_NODE=$(sed -n "s/^Machine = .\(ep.\).*/\1/p" $_CONDOR_MACHINE_AD)'
SCRIPT
    assert_exit 0
    diff - out.0 <<'OUTPUT'
parts: 0123 0123 0123 0123 own.0 own.1 own.2 own.3
opened: written written written written
tmp: data data data data
argument: changed changed changed changed
variables: changed changed changed changed
results: by-condor.0 by-condor.1 by-condor.2 by-condor.3 by-setup.0 by-setup.1 by-setup.2 by-setup.3
tools: 0=0 1=1 2=2 3=3
ads: 0=ep1 1=ep2 2=ep1 3=ep2
OUTPUT
    assert_equal "$(xargs <whole) $(cat node) $(echo part* hello*)" '0 1 2 3 0 part* hello.c'
    local reason='live, since 2 nodes can mount node 0.s directory, in a namespace'
    [[ $WAY == auto ]] || reason='copy, since --files says so'
    assert_equal "$(grep -c "^files: $reason$" err.0)" 2
    [[ $(sort -u "$SHARED/sandboxes" | wc -l) == $(($1 * 2)) ]] || skip "other processes took the starters' ids"
}

@test "steps see what the script and earlier steps wrote, by any path, where the hosts' sandboxes have other paths" {
    under_each_way steps 2
}

@test "so they do where the hosts name their sandboxes alike" {
    under_each_way steps 1
}

@test "ranks on two hosts have one coherent directory, for MPI-IO too, under both launches" {
    program coherence
    input best <<<old
    run_script 'request_cpus = 2' 'transfer_output_files = results' "$(nodes_on ep1 ep2)" <<'SCRIPT'
set -e
htmpirun --launch mpirun coherence
htmpirun --launch direct coherence fresh replace write_all shared_fp
htmpirun sh -c 'cat best >/dev/null; touch read.$HTMPI_RANK
    if [ $HTMPI_RANK = 0 ]; then until [ -e read.3 ]; do sleep 0.1; done; echo new >best; touch saved; fi
    until [ -e saved ]; do sleep 0.1; done; cat best'
for i in 1 2 3 4 5 6 7 8; do
    mpirun -np 1 sh -c "echo $i \$HTMPI_NODE >>results; until [ \$(wc -l <results) -ge 4 ]; do sleep 0.1; done" &
done
wait
SCRIPT
    assert_exit 0
    assert_equal "$(grep -c '=0$' out.0) $(grep -v '=0$' out.0 | xargs)" '16 new new new new'
    assert_equal "$(cut -c 1 results | sort | xargs) / $(cut -c 3 results | sort -u | xargs)" '1 2 3 4 5 6 7 8 / 0 1'
}

two_slots() {
    run_script "$(nodes_on ep1 ep1)" <<'SCRIPT'
for launch in mpirun direct; do htmpirun --launch $launch --report coherence fresh write_at write_all shared_fp || exit; done
SCRIPT
    assert_exit 0
    assert_equal "$(grep -c '=0$' out.0)" 8
    [[ $WAY == copy ]] || assert_has err.0 "^files: live, since all nodes can work in node 0's directory$"
}

@test "two slots of one host write one file with MPI-IO" {
    program coherence
    under_each_way two_slots
}

@test "under copies, a rank that loads an input which rank 0 has just replaced fails the job" {
    use_files copy
    input best <<<old
    run_ranks "$(nodes_on ep1 ep2)" <<'RANK'
[ $HTMPI_RANK != 0 ] || { echo new >best; touch /shared/saved; }
until [ -e /shared/saved ]; do sleep 0.1; done
cat best
RANK
    assert_failure 125 'node 1 read best after node 0 had changed it'
    assert_equal "$(cat best)" new
}

@test "under copies, MPI-IO across hosts fails the job" {
    use_files copy
    program coherence
    run_job 'arguments = coherence write_at' "$(nodes_on ep1 ep2)"
    assert_exit 125
    assert_has err.0 '^htmpirun: .*--files (live|says so)'
}

@test "under copies, steps that append to one file side by side fail the job, and every line comes home" {
    use_files copy
    run_script 'request_cpus = 2' 'transfer_output_files = results' "$(nodes_on ep1 ep2)" <<'SCRIPT'
touch /shared/appended
for i in 1 2 3 4 5 6 7 8; do
    mpirun -np 1 sh -c "trap '' TERM; echo $i >>results; echo $i >>/shared/appended
        until [ \$(wc -l </shared/appended) -ge 4 ]; do sleep 0.1; done" &
done
wait
SCRIPT
    assert_exit 125
    assert_has err.0 '^htmpirun: node . and node . wrote different contents to results'
    assert_equal "$(sort -u results* | xargs)" "$(sort "$SHARED/appended" | xargs)"
}

loses_large_packets() { # WRITER STATUS OPTION...
    local began
    rm -f "$SHARED"/{ready,dropping}
    input steps.sh <<SCRIPT
touch /shared/ready
until [ -e /shared/dropping ]; do sleep 0.1; done
htmpirun sh -c '[ \$HTMPI_NODE != $1 ] || head -c 20000000 /dev/urandom >big'
htmpirun md5sum big
SCRIPT
    submit "arguments = --mpi none --grace 1 ${*:3} --script steps.sh" "$(nodes_on ep1 ep2)"
    wait_for test -e "$SHARED/ready"
    drop_large_packets
    touch "$SHARED/dropping"
    began=$SECONDS
    wait_job
    pass_all_packets
    ((SECONDS - began < 30))
    assert_exit "$2"
    (($2 == 124)) || assert_has err.0 '^htmpirun: node 1 .*large packets'
    assert_no_leftovers
}

@test "if large packets to a node are dropped, the job ends after --peer-timeout" {
    under_each_way loses_large_packets 0 125 --peer-timeout 3
}

@test "so it does if those to node 0 are" {
    under_each_way loses_large_packets 1 125 --peer-timeout 3
}

@test "and it obeys --time, if that is sooner" {
    under_each_way loses_large_packets 1 124 --peer-timeout 600 --time 4s
}
