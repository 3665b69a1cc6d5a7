#!/usr/bin/env bats
# What copies move and what they leave, how a move fails, and --files end and off.
# shellcheck disable=SC2016 # the dollars of the scripts

load helpers
load files

setup() {
    files_setup
    use copy
}

@test "a change of mode or time moves no contents, and nothing goes back to its author" {
    script --usage-json ../usage <<'SCRIPT'
on 1 'head -c 10000000 /dev/urandom >data'
stat -c %i data >../inode
on 1 'chmod +x data'
on 1 'touch -d 2001-01-01 data'
test -x data
date -r data +%Y
chmod 600 data
touch -d 2002-01-01 data
on 1 'stat -c %a data; date -r data +%Y'
SCRIPT
    assert_output '2001 2002 600'
    assert_equal "$(stat -c %i data)" "$(<../inode)"
    assert_json ../usage '[.. | objects | select(has("written_mb"))] | (map(.read_mb + .written_mb) | add | round) == 10'
}

@test "a node gets files only when it has a step" {
    script <<<'echo 0 >first; on 1 "cp first second"; test ! -e "$NODES/2/first"; on 2 "cat second"; echo 0 >last'
    assert_output 0
    assert_equal "$(cd .. && echo [12]/*)" '1/first 1/second 2/first 2/second'
}

@test "a node's own file that differs from node 0's at the start stays, and reading it fails the job" {
    echo 0 >input && echo own >../1/input
    script <<<'on 2 "cat input"; on 1 true'
    assert_output 0
    script_fails "node 1 read its own input, which differs from node 0's" <<<'on 1 "cat input"'
    assert_output own
}

@test "TMPDIR and the launcher's own output stay where they are" {
    mkdir scratch
    echo 'touch scratch/private made; htmpirun echo line; htmpirun true' >../steps
    TMPDIR=$PWD/scratch htmpirun "${OPTIONS[@]}" --script ../steps >log
    assert_equal "$(cd ../1 && find . -type f)" ./made
}

@test "a user without privileges moves folders and files that are closed to their owner" {
    # Each node gives up again the privilege by which it has set its host name.
    printf '%s\n' '#!/bin/sh' 'exec unshare --map-current-user --keep-caps --uts sh -c \
        "hostname $1; exec setpriv --inh-caps -all --ambient-caps -all $2 $3"' >../rsh
    RUN_AS=(setpriv --reuid 65534 --regid 65534 --clear-groups)
    need "users may not make namespaces" "${RUN_AS[@]}" unshare --map-current-user --uts true
    chmod o+x "$BATS_RUN_TMPDIR"
    cp --remove-destination "$HTMPIRUN" "$BATS_TEST_TMPDIR/bin"
    chown -R 65534:65534 "$BATS_TEST_TMPDIR"
    HTMPIRUN=$BATS_TEST_TMPDIR/bin/htmpirun script <<'SCRIPT'
on 1 'mkdir drop; echo 1 >drop/secret; chmod 000 drop/secret; chmod 300 drop'
chmod a-w .
on 2 'stat -c %a drop drop/secret; chmod 600 drop/secret; echo 2 >>drop/secret'
SCRIPT
    assert_output '0 300'
    assert_files 'drop/secret:1 drop/secret:2'
}

@test "a line that is appended to a file while it is sent reaches the next step" {
    write_script <<<'fallocate -l 200M big; on 1 true; await appended; on 1 "tail -c 5 big"'
    start ../out "${OPTIONS[@]}" --script ../steps
    await_arrival 1
    echo line >>big
    touch ../events/appended
    assert_ends_with 0
    assert_output line
}

@test "reading a file while its new version is on the way gives that version, or fails the job" {
    input result old
    write_script <<<'on 1 "fallocate -l 200M big; echo new >result"; await read'
    start ../out "${OPTIONS[@]}" --script ../steps
    await_arrival 0
    seen=$(<result)
    touch ../events/read
    if [[ $seen == new ]]; then assert_ends_with 0; else assert_ends_with 125; fi
    assert_equal "$(sort result* | head -n 1)" new
}

keepers_kilobytes() {
    awk '/^RssAnon/ {sum += $2} END {print sum}' "/proc/$(keeper_of 0)/status" "/proc/$(keeper_of 1)/status"
}

# To remember the 5000 long paths would take 5 MB.
@test "the keepers forget files that were made and deleted" {
    use copy localhost one
    write_script <<'SCRIPT'
long=$(printf %0250d/ 1 2 3 4)
churn() {
    for i; do
        on 1 "mkdir -p $i/$long; cd $i/$long; touch {1..250}"
        rm -r $i
    done
}
churn {1..3}; tell early; await measured
churn {4..23}; tell late; await done
SCRIPT
    ASAN_OPTIONS=${ASAN_OPTIONS:-}:quarantine_size_mb=0 start ../out "${OPTIONS[@]}" --script ../steps
    wait_for test -e ../events/early
    early=$(keepers_kilobytes)
    touch ../events/measured
    wait_for test -e ../events/late
    late=$(keepers_kilobytes)
    touch ../events/done
    assert_ends_with 0
    ((late - early < 2000)) || fail "the keepers have grown from $early kB to $late kB"
}

# Its keeper is stopped meanwhile, so the kernel's queue of events overflows. So is its launcher,
# which would wake the keeper.
overflow_node_1() { # STEP SCRIPT: what node 1 then does, and what the script does before
    input best old
    write_script <<SCRIPT
on 1 'tell up; await stopped; : >a; : >b
    for ((i = \$(</proc/sys/fs/inotify/max_queued_events); i > 0; i -= 2)); do echo >>a; echo >>b; done
    rm a b; await changed; $1; tell done' &
$2; tell changed
wait \$!
SCRIPT
    start ../out "${OPTIONS[@]}" --script ../steps
    wait_for test -e ../events/up
    keeper=$(keeper_of 1)
    parent=$(($(ps -o ppid= -p "$keeper")))
    kill -STOP "$parent" "$keeper"
    touch ../events/stopped
    wait_for test -e ../events/done
    kill -CONT "$keeper" "$parent"
}

@test "a node that has missed events still finds every change" {
    overflow_node_1 'echo new >best; touch -d 2020-01-01 best; echo 1 >result' true
    assert_ends_with 0
    assert_files 'best:new result:1'
}

@test "a node that has missed events takes every file for read" {
    overflow_node_1 true 'await up; echo new >best'
    assert_ends_with 125
    assert_has err 'node 1 read best after node 0 had changed it'
}

@test "a node cannot write through a link of node 0's" {
    mkdir ../outside ../1/link
    ln -s ../outside link
    run -125 job sh -c '[ $HTMPI_NODE != 1 ] || echo 1 >link/file'
    prints_nothing ls -A ../outside
    assert_equal "$(cat link_file.node1)" 1
}

@test "a folder that a link replaces leaves the link's target alone" {
    mkdir -p ../outside/sub && touch -d 2001-01-01 ../outside/sub
    input folder/sub/file old
    script <<<'on 1 "rm -r folder; ln -s $NODES/outside folder"; all "ls folder/"'
    assert_output 'sub sub sub'
    assert_equal "$(date -r ../outside/sub +%Y)" 2001
}

# Runs the job with a small file system for that node's folder, and then lists what is left there.
job_with_small_disk() { # NODE MOUNT-OPTIONS ARGUMENT...
    unshare --mount sh -c 'mount -t tmpfs -o "$1" small "$0"; shift; cd "$PWD"; echo old >"$0/result"
        "$@"; status=$?; cd "$0"; ls -A; cat result; exit $status' "$NODES/$1" "$2" \
        timeout 60 "$HTMPIRUN" "${OPTIONS[@]}" "${@:3}"
}

@test "a full disk fails the job, and leaves the old file whole and the new one on its node" {
    run -125 job_with_small_disk 0 size=2M sh -c '[ $HTMPI_NODE != 1 ] || head -c 5000000 /dev/zero >result'
    [[ $output == *'cannot store result: No space left on device; raise request_disk'*$'\nresult\nold' ]]
    assert_equal "$(stat -c %s ../1/result)" 5000000
}

@test "a disk without inodes fails the job, and names the file" {
    run -125 job_with_small_disk 0 nr_inodes=8 bash -c '((HTMPI_NODE != 1)) || touch {1..9}'
    [[ $output =~ cannot\ (store|put)\ [1-9].*No\ space\ left ]]
    [[ -e ../1/9 ]]
}

@test "a node's full disk fails the job before the step starts" {
    write_script <<<'head -c 5000000 /dev/zero >input; htmpirun touch ran'
    run -125 job_with_small_disk 2 size=2M --script ../steps
    [[ $output == *'node 2 '*'cannot store input: No space left on device'*TMPDIR$'\nresult\nold' && ! -e ran ]]
}

@test "a node that dies while its files are collected leaves no part of one, and the others' come home" {
    start ../out "${OPTIONS[@]}" sh -c 'echo $PPID >../launcher.$HTMPI_NODE
        case $HTMPI_NODE in 1) fallocate -l 1G big ;; 2) echo whole >small ;; esac'
    await_arrival 0
    kill -KILL "$(cat ../launcher.1)"
    assert_ends_with 125
    assert_equal "$(shopt -s dotglob && echo *) $(cat small)" 'err small whole'
    assert_has err 'node 1 .*lost this node'
    rm ../1/big
}

@test "a signal calls off a move to the nodes, and leaves no part of a file" {
    write_script <<<'fallocate -l 1G big; htmpirun touch ran'
    start ../out "${OPTIONS[@]}" --script ../steps
    await_arrival 1
    kill "$LAUNCHER"
    assert_ends_with 143
    prints_nothing find ../1 ../2 -mindepth 1 ! -name err
    rm big
}

@test "--files end only brings results home, and --files off moves nothing" {
    steps='touch made; on 1,2 "test ! -e made; touch result.\$N"; test ! -e result.1'
    use off
    script <<<"$steps"
    assert_equal "$(echo *)" made
    use end
    script <<<"$steps"
    assert_equal "$(echo *)" 'made result.1 result.2'
}

@test "under --files end nodes keep their own files, the lowest has the name, and one warning says so" {
    use end
    script <<<'all "echo \$N >one; ((N == 0)) || echo \$N >two; echo same >equal"; all "cat one"'
    assert_output '0 1 2'
    assert_files 'equal:same one.node1:1 one.node2:2 one:0 two.node2:2 two:1'
    assert_equal "$(wc -l <../err)" 1
    assert_has ../err 'different contents to one, and 2 more conflicts.*NAME.nodeN'
}

@test "under --files end, writing beats deleting and leaving empty" {
    use end
    input kept old
    job sh -c ': >result; if [ $HTMPI_NODE = 1 ]; then echo new | tee result >kept; else rm kept; fi'
    assert_files 'kept:new result:new'
    assert_empty ../err
}

@test "a folder that vanishes during a scan does not make every file count as read" {
    use copy
    input state 0
    script <<'SCRIPT'
(cd $NODES/1; until [ -e ../stop ]; do mkdir $(seq 200); rmdir $(seq 200); done) 2>/dev/null &
for round in $(seq 20); do
    on 1 "echo $round >round" &
    echo $round >state
    wait $!
done
touch $NODES/stop
wait
cat state
SCRIPT
    assert_output 20
}
