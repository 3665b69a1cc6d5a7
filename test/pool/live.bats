#!/usr/bin/env bats
# Each kind of host takes the best way to node 0's directory that it allows, and ranks lose nothing
# by it. Node 0 is on ep1, and two slots of ep2, or of $HOST, have to get there.
# shellcheck disable=SC2016 # HTCondor's and the scripts' dollars

load helpers
load running

setup_file() {
    pool_boot ep1 ep2 ep3
    can_have_pool || return 0
    pool_config ep3 'DISABLE_SETUID = true'
    for user in 1 2 3 4 5 6 7 8; do
        on ep2 useradd "slot$user"
    done
    pool_start
}

# The job's output has each rank's file system, what it has read of node 0's, and whether the slots
# of ep2 may read each other's memory. MPI's ranks then exchange messages, under both launches.
run_survey() { # EXCHANGE-ARGUMENT OPTION...
    program exchange
    cat >steps.sh <<'SCRIPT'
set -e
echo made >by-script
htmpirun --mpi none --report sh -c 'echo "$(stat -f -c %T .) $(cat "$0")"; echo $PPID >launcher.$HTMPI_NODE' "$PWD/by-script" >seen
htmpirun --mpi none --nodes 1,2 sh -c 'head -c 0 /proc/$(cat launcher.$((3 - HTMPI_NODE)))/mem 2>/dev/null && echo reads || echo shut' >peers
for launch in mpirun direct; do htmpirun --launch $launch exchange $1; done
SCRIPT
    transfer steps.sh
    run_job "arguments = ${*:2} --script steps.sh $1" "$(nodes_on ep1 "${HOST:-ep2}" "${HOST:-ep2}")"
}

assert_mounted() { # REASON
    assert_exit 0
    assert_has err.0 "^files: live, since 2 nodes can mount node 0's directory, $1$"
    assert_equal "$(grep -c '^fuse.* made$' seen) $(grep -c ' made$' seen)" '2 3'
    assert_no_leftovers
    prints_nothing on "${HOST:-ep2}" sh -c '! grep -s htmpirun /proc/[0-9]*/mounts'
}

assert_one_host() {
    assert_equal "$(xargs <peers)" 'reads reads'
    assert_ranks 'length == 2 and all(.size == 3)'
}

@test "slots mount it in one user namespace, also where setuid programs are disabled" {
    HOST=ep3
    vary_sandboxes ep3
    run_survey ''
    assert_mounted 'in a namespace'
    assert_one_host
}

@test "without user namespaces fusermount3 mounts it" {
    forbid user-namespaces ep2
    run_survey ''
    assert_mounted 'by fusermount3'
    assert_one_host
}

@test "by a stored path, a rank on node 0's host or under fusermount3 reads no changed input unnoticed" {
    forbid user-namespaces ep2
    mkdir src
    echo old | tee conf >src/conf
    echo 'mkdir env; echo $PWD >env/path; export OWN=$PWD/env' >setup.sh
    cat >steps.sh <<'SCRIPT'
set -e
htmpirun sh -c 'top=$(cat $OWN/path); cat $top/src/conf conf; echo $HTMPI_NODE >$top/src/result.$HTMPI_NODE'
cat src/result.*
htmpirun --nodes $1 sh -c 'sed -i s/old/edited/ $(cat $OWN/path)/conf'
echo new >src/conf
htmpirun cat conf src/conf
htmpirun --nodes $1 sh -c 'top=$(cat $OWN/path); cat $top/src/conf >/dev/null'
SCRIPT
    transfer conf src setup.sh steps.sh
    for node in 1 2; do
        echo old >conf
        chown --reference=. conf
        run_job "arguments = --report --mpi none --setup setup.sh --script steps.sh $node" "$WAIT_FOR_ALL" "$(nodes_on ep1 ep1 ep2)"
        assert_failure 125 "node $node read src/conf after node 0 had changed it.*store a relative one"
        assert_has err.0 '^files: live, .* by fusermount3'
        assert_equal "$(sort out.0 | uniq -c | xargs)" '1 0 1 1 1 2 3 edited 3 new 6 old'
    done
}

@test "a stored path shows each step the names that node 0's directory has gained or lost" {
    forbid user-namespaces ep2
    echo 'mkdir env out; echo $PWD >env/path; export OWN=$PWD/env' >setup.sh
    cat >steps.sh <<'SCRIPT'
by_path() { htmpirun sh -ec 'cd $(cat $OWN/path); '"$1"; }
set -e
mkdir state
echo 1 | tee top out/inner >state/a
by_path 'cat top out/inner state/a; echo $HTMPI_NODE >state/part.$HTMPI_NODE'
echo 2 | tee top >out/inner
by_path 'cat top out/inner'
cat state/part.? >parts
rm -r state out/inner
by_path 'ls -A out; test ! -L state'
[ $1 = none ] || htmpirun --nodes $1 sh -c 'cd $(cat $OWN/path); mv top moved'
SCRIPT
    transfer setup.sh steps.sh
    for node in none 1 2; do
        rm -f top parts
        run_job "arguments = --mpi none --setup setup.sh --script steps.sh $node" "$WAIT_FOR_ALL" "$(nodes_on ep1 ep1 ep2)"
        if [[ $node == none ]]; then assert_exit 0; else assert_failure 125 "node 0 changed top, which node $node deleted.*store a relative one"; fi
        assert_equal "$(sort out.0 | uniq -c | xargs), $(cat top parts | xargs)" '9 1 6 2, 2 0 1 2'
    done
}

@test "by a stored path, an input that node 0's --setup has changed or deleted is not read unnoticed either" {
    echo 'mkdir env; echo $PWD >env/path; export OWN=$PWD/env
        [ $_CONDOR_PROCNO != 0 ] || { echo new >changed; rm deleted; }' >setup.sh
    cat >steps.sh <<'SCRIPT'
htmpirun --nodes 1 sh -c 'top=$(cat $OWN/path); cat $top/same' || exit 1
htmpirun --nodes 1 sh -c 'top=$(cat $OWN/path); cat $top/$0 >/dev/null' $1
SCRIPT
    transfer same changed deleted setup.sh steps.sh
    for name in changed deleted; do
        echo old | tee same changed >deleted
        chown --reference=. same changed deleted
        run_job "arguments = --mpi none --setup setup.sh --script steps.sh $name" "$WAIT_FOR_ALL" "$(nodes_on ep1 ep1)"
        assert_failure 125 "node 1 read its own $name, which differs from node 0's"
        assert_has out.0 '^old$'
    done
}

@test "slots with users of their own each mount it" {
    for user in 1 2 3 4 5 6 7 8; do
        pool_config ep2 "SLOT1_${user}_USER = slot$user"
    done
    pool_config ep2 'STARTER_ALLOW_RUNAS_OWNER = false'
    run_survey no-window
    assert_mounted 'in a namespace'
    assert_ranks 'length == 2 and all(.size == 3)'
}

assert_copied() { # REASON
    assert_exit 0
    assert_has err.0 "^files: copy, since node 1 \(ep..pool.test\) cannot mount node 0's directory \($1\)$"
    assert_equal "$(grep -c '^fuse' seen) $(grep -c ' made$' seen)" '0 3'
    assert_one_host
}

@test "a host that cannot mount gets copies, and the report says why" {
    forbid user-namespaces ep2 ep3
    HOST=ep3 run_survey ''
    assert_copied 'no user namespace: Operation not permitted; .*fusermount3: .*'
    pool_config execute 'MOUNT_UNDER_SCRATCH =' 'MOUNT_PRIVATE_DEV_SHM = false'
    run_survey ''
    assert_copied 'no user namespace: .*; fusermount3 could leave its mount behind'
    forbid fuse ep2
    run_survey ''
    assert_copied '/dev/fuse: Permission denied'
    run_job 'arguments = --files live true' "$(nodes_on ep1 ep2)"
    assert_failure 125 '--files live cannot be had, since node 1 .*/dev/fuse: Permission denied.*use --files auto'
}

# Rank 1 calls on the mount without a pause, and rank 2 waits there for a lock.
start_busy_job() { # OPTION...
    cat >rank.sh <<'RANK'
case $HTMPI_NODE in
0) exec flock lock sh -c 'touch locked; echo waits; sleep 600' ;;
1) echo waits; while :; do echo more >>log; done ;;
2) until [ -e locked ]; do sleep 0.1; done; echo waits; exec flock lock true ;;
esac
RANK
    transfer rank.sh
    submit "arguments = --mpi none $* sh rank.sh" "$WAIT_FOR_ALL" "$(nodes_on ep1 ep2 ep2)"
    wait_for has_printed waits 3
}

has_no_ranks() {
    ! on ep2 pgrep --uid user --full '^(sh rank.sh|flock)'
}

has_no_job() { # HOST
    ! on "$1" pgrep --uid user && prints_nothing on "$1" ls /var/lib/condor/execute
}

# These processes are all the test's: the host is.
freeze_node_0() {
    on ep1 pkill -STOP --uid user
    defer on ep1 pkill -CONT --uid user
}

@test "no other user can reach the mount, and ranks that wait in it can be stopped while node 0 is frozen" {
    start_busy_job --peer-timeout 600 --grace 1
    rank=$(on ep2 pgrep --oldest --uid user --full '^sh rank.sh')
    run -2 on ep2 ls "/proc/$rank/cwd/"
    [[ $output == *'Permission denied' ]]
    freeze_node_0
    for launcher in $(on ep2 pgrep --uid user --parent "$(on ep2 pgrep -d , -x condor_starter)"); do
        on ep2 kill "$launcher"
    done
    wait_for has_no_ranks
    on ep1 pkill -CONT --uid user
    wait_job
    assert_exit 143
}

@test "when node 0 is killed, frozen or cut off, the others end and leave no mount and no sandbox" {
    start_busy_job --peer-timeout 4
    signal_on ep1 KILL htmpirun
    wait_for has_no_job ep2
    wait_job

    start_busy_job --peer-timeout 4
    freeze_node_0
    wait_for has_no_job ep2
    on ep1 pkill -CONT --uid user
    wait_job
    assert_exit 125

    start_busy_job --peer-timeout 4
    on ep2 nft 'add table inet test; add chain inet test in { type filter hook input priority 0; };' \
        'add rule inet test in ip saddr 10.77.0.2 drop'
    defer on ep2 nft flush ruleset
    wait_for has_no_job ep2
    wait_job
    assert_exit 125
    assert_no_leftovers
}
