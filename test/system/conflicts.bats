#!/usr/bin/env bats
# Nodes that use one file at the same time. A live directory gives what a local one would. Copies
# fail with 125, name the file and the nodes, and keep every version.
# shellcheck disable=SC2016 # the dollars of the scripts

load helpers
load files

setup() {
    files_setup
    need "a live directory needs /dev/fuse" test -w /dev/fuse
}

@test "a file that one rank saves and the others then load is never silently old" {
    for writer in 0 2; do
        export WRITER=$writer
        steps='all "if ((N == WRITER)); then echo new >best; tell saved; fi; await saved; cat best"'
        use live && input best old
        script <<<"$steps"
        assert_output 'new new new'
        use copy && input best old
        script_fails "node [01] read best after node $writer had changed it" <<<"$steps"
        assert_files best:new
    done
}

@test "ranks on two hosts write one file with MPI-IO in a live directory, and on one host under copies too" {
    for nodes in 'live localhost one' 'copy localhost localhost'; do
        # shellcheck disable=SC2086 # the way and the hosts
        use $nodes
        job --mpi auto "$PROGRAMS/open_file" all data || fail "$(cat ../err)"
        assert_equal "$(od -An -td4 data | xargs)" '0 1'
    done
}

@test "steps that append to one file lose no line" {
    steps='for i in 0 1 2; do on $i "echo $i >>results; tell $i; await 0; await 1; await 2" & done; wait'
    use live
    script <<<"$steps"
    assert_files 'results:0 results:1 results:2'
    use copy
    script_fails 'node . and node . wrote different contents to results.*NAME.nodeN' <<<"$steps"
    assert_equal "$(sort -u results* | xargs)" '0 1 2'
}

@test "a line that the script appends while a node changes the file is kept" {
    steps='on 1 "echo node >>log; tell node; await script" & await node; echo script >>log; tell script; wait'
    use live
    script <<<"$steps"
    assert_files 'log:node log:script'
    use copy
    script_fails 'node 0 and node 1 wrote different contents to log' <<<"$steps"
    assert_files 'log.node1:node log:script'
}

@test "a file that the script has open is not replaced" {
    steps='exec 5>>log; echo 1 >&5; trap "echo 3 >&5" EXIT; on 1 "echo 2 >>log"'
    use live
    script <<<"$steps"
    assert_files 'log:1 log:2 log:3'
    use copy
    script_fails 'node 1 wrote log while it was in use on node 0' <<<"$steps"
    assert_files 'log.node1:1 log.node1:2 log:1 log:3'
}

@test "a file that a rank has open is not replaced either" {
    steps='echo 1 >log
on 1 "exec 5>>log; tell open; await spread; echo 3 >&5" &
await open; echo 2 >>log; on 1 true; tell spread; wait'
    use live
    script --cpus 2 <<<"$steps"
    assert_files 'log:1 log:2 log:3'
    use copy
    script_fails 'node 0 and node 1 wrote different contents to log' --cpus 2 <<<"$steps"
    assert_files 'log.node1:1 log.node1:3 log:1 log:2'
}

@test "reading a file that another node is still writing is a conflict, however long it stays open" {
    steps='echo 1 >log
on 1 "exec 5>>log; echo 2 >&5; tell written; await read" &
await written; cat log; on 1 true; tell read; wait'
    use live
    script --cpus 2 <<<"$steps"
    assert_output '1 2'
    use copy
    script_fails 'node 0 read log after node 1 had changed it' --cpus 2 <<<"$steps"
    assert_files 'log:1 log:2'
}

@test "a file that one node deletes and another writes is kept" {
    steps='on 1,2 "if ((N == 1)); then rm file; tell gone; else await gone; echo new >file; fi"'
    use live && input file old
    script <<<"$steps"
    assert_files file:new
    use copy && input file old
    script_fails 'node 2 changed file, which node 1 deleted' <<<"$steps"
    assert_files file.node2:new
}

@test "a name that one node has changed is not silently old for another that renames, links or follows it" {
    steps='all "if ((N == ${NODES_IN_TURN% *})); then eval \$FIRST; tell first; fi
    if ((N == ${NODES_IN_TURN#* })); then await first; eval \$SECOND; fi"'
    start() {
        use "$1" && input task old && input runs/1/state old && input runs/2/state new
        printf '../%s/latest\n' 0 1 2 | xargs -n 1 ln -s runs/1
    }
    export FIRST SECOND NODES_IN_TURN
    while IFS='|' read -r name FIRST SECOND result; do
        for NODES_IN_TURN in '1 2' '2 1' '0 1' '1 0'; do
            start live
            script <<<"$steps"
            assert_output "$result"
            start copy
            script_fails "node . read $name after node . had changed it" <<<"$steps"
        done
    done <<'CASES'
latest|ln -sfn runs/2 latest|cat latest/state|new
log|echo a >>log|echo b >>log; mv log all; cat all|a b
task|mv task mine|if mv task yours 2>&-; then echo got; else echo gone; fi|gone
runs/1.*|mv runs/1 mine|if mv runs/1 yours 2>&-; then echo got; else echo gone; fi|gone
task|echo new >task|ln task other; cat other|new
CASES
}

@test "in a live directory, a store to a map sets the file's time even if it changes no byte" {
    need "a writable map needs Linux 6.6" sort -CV <<<$'6.6\n'"$(uname -r)"
    use live
    input file text
    echo 'import mmap; f = open("file", "r+b"); m = mmap.mmap(f.fileno(), 0); m[0] = m[0]; m.flush()' >../store.py
    script <<<'on 1 "python3 $NODES/store.py"; find file -newermt 2021-01-01'
    assert_output file
}

@test "SQLite's write-ahead log, which rests on a map and locks, loses no row in a live directory" {
    need "a writable map needs Linux 6.6" sort -CV <<<$'6.6\n'"$(uname -r)"
    use live
    cat >../rows.py <<'PYTHON'
import sqlite3, sys, time
db = sqlite3.connect("db", timeout=60, isolation_level=None)
db.executescript("pragma journal_mode=wal; create table if not exists rows(n)")
for _ in range(int(sys.argv[1])):
    db.executescript("begin immediate; insert into rows select count(*) from rows; commit")
    time.sleep(0.003)  # or one would never let the others in
if sys.argv[1] == "0":
    print(*db.execute("select count(*), count(distinct n) from rows").fetchone(),
          *db.execute("pragma integrity_check").fetchone())
PYTHON
    script <<<'python3 $NODES/rows.py 0; all "python3 \$NODES/rows.py ${ROWS:-100}"; python3 $NODES/rows.py 0'
    assert_output "0 0 ok $((3 * ${ROWS:-100})) $((3 * ${ROWS:-100})) ok"
}

@test "a change to one of two hard links reaches the other, or fails the job" {
    steps='echo 1 >log; on 1 "ln log other"; echo 2 >>log'
    use live
    script <<<"$steps"
    assert_files 'log:1 log:2 other:1 other:2'
    use copy
    script_fails 'log was changed, but its hard links have become separate files' <<<"$steps"
}

@test "under copies, a link that is renamed, broken, removed or made on two nodes hides no such change" {
    while read -r steps; do
        use copy
        input a one
        script_fails '[^ ]+ was changed, but its hard links' <<<"$steps"
    done <<'CASES'
ln a b; on 1 'mv b c; echo two >>c'
ln a b; on 1 'echo two >>b; rm b'
ln a b; on 1 'mv b c; echo two >>c; rm c'
ln a b; on 1 'ln b c; rm b; echo two >>c; rm c'
ln a b; on 1 'cp b t; mv t b'; echo two >>b
on 1 'ln a b'; rm b; cp a b; on 1 'echo two >>b'
all 'ln a link.$N'; echo two >>a
CASES
}

@test "under copies, a hard link to an input is no write, though the input has another time on node 0" {
    use copy
    input a text
    touch -d 2021-01-01 a
    script <<<'on 1 "ln a b"; on 0,1 "[ \$N = 1 ] || mv b c"'
    assert_files 'a:text c:text'
}

@test "under copies, each node's own state of one name fails the job, and the message names --files off" {
    use copy
    script_fails 'node 0 and node 1 wrote different contents to state, and 1 more conflict;.*--files off' \
        <<<'all "echo \$N >state"; touch went_on'
    assert_files 'state.node1:1 state.node2:2 state:0'
}

@test "a version that is set aside and a job's own file of that name are both kept" {
    for way in copy end; do
        for owner in 0 1 2; do
            use $way
            OWNER=$owner run job sh -c 'echo $HTMPI_NODE >out; [ $HTMPI_NODE != $OWNER ] || echo own >out.node1'
            assert_equal "$(sort out* | xargs)" '0 1 2 own'
        done
    done
}

@test "the versions of a file with the longest name are kept too" {
    use copy
    script_fails 'wrote different contents' <<<'all "echo \$N >$(printf %0255d 0)"'
    assert_equal "$(sort 0* | xargs)" '0 1 2'
}

@test "nodes that write one file in a folder that --setup has filled conflict in a live directory too" {
    use live
    echo 'mkdir env; touch env/file' >../setup
    script_fails 'node 1 and node 2 wrote different contents to env/file.*--setup' --setup ../setup \
        <<<'on 1,2 "echo \$N >env/file"'
    assert_files 'env/file.node2:2 env/file:1'
}

@test "thousands of conflicts give one message, and every version" {
    use copy localhost one
    script_fails 'and 1999 more conflicts' <<<'all "for i in {1..2000}; do echo \$N >\$i; done"'
    assert_equal "$(grep -c 'more conflicts' ../err) $(cat ./*.node1 | uniq -c | xargs)" '1 2000 1'
}
