#!/usr/bin/env bats
# One working directory, for nodes that have their own. Node N works in ../N, and the test in ../0.
# shellcheck disable=SC2016 # the dollars of the scripts

load helpers

setup() {
    system_setup
    NODES=$PWD
    nodes localhost localhost localhost
    cd 0 || return
}

# A host other than localhost is this machine under that name.
nodes() { # HOST...
    local number=0 host
    for host; do
        mkdir -p "$NODES/$number"
        echo "$number $host 22 me $NODES/$number"
        ((++number))
    done >"$NODES/contact"
    printf '%s\n' '#!/bin/sh' 'exec unshare --uts sh -c "hostname $1; exec $2 $3"' >"$NODES/rsh"
    chmod +x "$NODES/rsh"
    OPTIONS=(--contact-file "$NODES/contact" --rsh "$NODES/rsh" --cpus 1 --mpi none)
}

# Runs standard input as the job's script, in which `on NODE TEXT` is a step. NODE may be a pattern.
script() { # [OPTION...]
    write_script
    htmpirun "${OPTIONS[@]}" "$@" --script ../steps >../out 2>../err || fail "status $?" "$(cat ../err)"
}

write_script() {
    { echo 'set -e; on() { htmpirun bash -ec "case \$HTMPI_NODE in $1) $2 ;; esac"; }' && cat; } >../steps
}

assert_output() {
    assert_equal "$(sort ../out | xargs)" "$1"
}

@test "a program that the script builds runs in the next step, and the script reads what the ranks wrote" {
    script --mpi auto <<SCRIPT
mpicc -D_GNU_SOURCE -o hello "$TOP/examples/hello.c"
htmpirun sh -c './hello >said.\$HTMPI_RANK; echo \$HTMPI_RANK >rank.\$HTMPI_RANK'
cat rank.*
SCRIPT
    assert_output '0 1 2'
    assert_empty ../err
    prints_nothing find "$NODES" -name '.htmpirun*'
    assert_no_leftovers
}

@test "after random changes by the script or any node, every node sees what their author saw" {
    export CHURN=$TOP/test/support/churn.py SEEN=$NODES/seen ROUNDS=$((${RACE_ROUNDS:-3} * 8))
    PATIENCE=900 script <<'SCRIPT'
for ((seed = 0; seed < ROUNDS; seed++)); do
    change="python3 $CHURN change $seed; python3 $CHURN list >$SEEN"
    if ((seed % 4 == 3)); then eval "$change"; else on $((seed % 4)) "$change"; fi
    ((seed % 3 == 0)) || on '*' "python3 $CHURN list | diff - $SEEN || { echo seed $seed >&2; false; }"
done
echo "$seed rounds" >"$SEEN.done"
SCRIPT
    assert_equal "$(<"$SEEN.done")" "$ROUNDS rounds"
    assert_empty ../err
}

@test "holes stay holes, a link into the directory stays in it, and a read-only folder can be filled" {
    script <<'SCRIPT'
on 1 'truncate -s 10G sparse; echo end >>sparse; ln -s $PWD/sparse link; mkdir locked; echo 1 >locked/in; chmod 555 locked'
on 2 'chmod 755 locked; echo 2 >>locked/in; chmod 555 locked'
on '*' 'test $(readlink link) = $PWD/sparse'
SCRIPT
    for node in 0 1 2; do
        assert_equal "$(stat -c %s ../$node/sparse) $(tail -c 4 ../$node/sparse)" '10737418244 end'
        (($(du -k ../$node/sparse | cut -f1) < 4096))
        assert_equal "$(stat -c %a ../$node/locked) $(xargs <../$node/locked/in)" '555 1 2'
    done
    chmod 755 ../*/locked
}

@test "what has not changed does not travel, not even to its author, nor after a rename or a chmod" {
    echo 0 >input && echo 1 >../1/input && echo 2 >../2/input
    script <<'SCRIPT'
on 1 'mkdir folder; echo one >folder/result; stat -c %i folder/result >../inode.1; chmod +x input'
on 2 'stat -c %i folder/result >../inode.2'
mv folder moved
on '[12]' 'test $(stat -c %i moved/result) = $(cat ../inode.$HTMPI_NODE); test ! -e folder'
on '*' 'test -x input; cat input'
SCRIPT
    assert_output '0 1 2'
}

@test "nodes that wrote one name keep their own, until the script writes it" {
    script <<'SCRIPT'
on '[12]' 'echo $HTMPI_NODE >mine; echo same >equal'
on 1 'echo again >>mine'
on '*' 'echo $HTMPI_NODE:$(xargs <mine | tr " " +)'
echo script >mine
on '*' 'cat mine'
SCRIPT
    assert_output '0:1+again 1:1+again 2:2 script script script'
    assert_equal "$(echo *) $(wc -l <../err)" 'equal mine 1'
}

@test "at the end the lowest node's version has the name, and one warning says why" {
    htmpirun "${OPTIONS[@]}" sh -c 'echo $HTMPI_NODE >one; [ $HTMPI_NODE = 0 ] || echo $HTMPI_NODE >two' 2>../err
    assert_equal "$(grep '' ./* | xargs)" './one:0 ./one.node1:1 ./one.node2:2 ./two:1 ./two.node2:2'
    assert_equal "$(wc -l <../err)" 1
    assert_has ../err 'different contents to one and 1 more file: .*NAME.nodeN.*MPI-IO'
}

@test "writing beats deleting" {
    tee kept ../1/kept ../2/kept <<<old >/dev/null
    script <<'SCRIPT'
on '*' 'if ((HTMPI_NODE == 1)); then echo new >kept; else rm kept; fi; echo $HTMPI_NODE >left'
on '*' 'cat kept; ((HTMPI_NODE)) || rm left'
SCRIPT
    assert_output 'new new new'
    assert_equal "$(grep '' left* | xargs)" 'left:1 left.node2:2'
}

@test "a file that is only opened or touched by chmod does not beat a real write" {
    tee restart ../1/restart ../2/restart <<<old >/dev/null
    script <<'SCRIPT'
on '*' ': >>result; chmod u+w restart; ((HTMPI_NODE != 1)) || echo new | tee result >restart'
on '*' 'cat restart'
SCRIPT
    assert_output 'new new new'
    assert_equal "$(grep '' ./* | xargs)" './restart:new ./result:new'
    assert_empty ../err
}

@test "a node's own version outlasts another's deletion, and the script's chmod and rename" {
    script <<'SCRIPT'
on '*' 'echo $HTMPI_NODE | tee mine >out'
on 0 'rm mine'
on '[12]' 'cat mine; rm mine'
chmod u+w out
mv out run1
SCRIPT
    assert_output '1 2'
    assert_equal "$(grep '' ./* | xargs)" './run1:0 ./run1.node1:1 ./run1.node2:2'
}

@test "a new file on a reused inode is no rename, and one file may be renamed on two nodes" {
    script <<'SCRIPT'
for name in a b c; do
    echo $name >$name; touch -d 2001-01-01 $name
    on 2 "cat $name"
    [ $name = c ] || rm $name
done
on '[01]' 'mv c c.$HTMPI_NODE'
on 2 'cat c.*'
SCRIPT
    assert_output 'a b c c c'
}

@test "--files end only brings results home, and --files off moves nothing" {
    steps='touch made; on "[12]" "test ! -e made; touch result.\$HTMPI_NODE"; test ! -e result.1'
    script --files off <<<"$steps"
    assert_equal "$(echo *)" made
    rm ../*/result.*
    script --files end <<<"$steps"
    assert_equal "$(echo *)" 'made result.1 result.2'
}

@test "TMPDIR, what --setup unpacks and the launcher's own output stay where they are" {
    echo 'mkdir -p scratch unpacked; touch unpacked/file.$$' >../setup
    mkdir scratch
    echo 'touch scratch/private; htmpirun echo line; htmpirun true' >../steps
    TMPDIR=$PWD/scratch htmpirun "${OPTIONS[@]}" --setup ../setup --script ../steps >log
    assert_equal "$(cd ../1 && find . -type f | cut -d. -f2 | xargs)" /unpacked/file
}

@test "nodes that share a folder move nothing, whatever they call it" {
    rmdir ../1 ../2 && ln -s 0 ../1 && ln -s 0 ../2
    script <<'SCRIPT'
on '*' 'echo $HTMPI_NODE >>log'
on 2 'ls -A | grep -v ^.htmpirun-files'
ls -A
SCRIPT
    assert_equal "$(sort log | xargs) $(xargs <../out)" '0 1 2 log log'
    assert_empty ../err
}

@test "results come home after a rank's failure, and after a signal" {
    run -3 htmpirun "${OPTIONS[@]}" sh -c '[ $HTMPI_NODE != 2 ] || { echo last >words; exit 3; }'
    assert_equal "$(cat words)" last
    start ../out "${OPTIONS[@]}" sh -c 'trap "echo saved >state.$HTMPI_NODE; exit" TERM; echo up; while :; do sleep 0.05; done'
    wait_for eval '(($(wc -l <../out) == 3))'
    kill "$LAUNCHER"
    assert_ends_with 143
    assert_equal "$(cat state.* | xargs)" 'saved saved saved'
}

@test "a node cannot write through a link of the head's" {
    mkdir ../outside ../1/link
    ln -s ../outside link
    run -125 htmpirun "${OPTIONS[@]}" sh -c '[ $HTMPI_NODE != 1 ] || touch link/file'
    [[ $output == *'cannot put link/file in place'* ]]
    prints_nothing ls -A ../outside
}

@test "a full disk fails the job, and leaves the old file whole and the new one on its node" {
    need "a small file system needs root" unshare --mount true
    echo old | tee ../1/result >../2/result
    run -125 unshare --mount sh -c 'mount -t tmpfs -o size=2M small .; cd "$PWD"; echo old >result
        "$@"; status=$?; ls -A; cat result; exit $status' - timeout 60 "$HTMPIRUN" "${OPTIONS[@]}" \
        sh -c '[ $HTMPI_NODE != 1 ] || head -c 5000000 /dev/zero >result'
    [[ $output == *'cannot store result: No space left on device; raise request_disk'*$'\nresult\nold' ]]
    assert_equal "$(stat -c %s ../1/result)" 5000000
}

@test "a node's full disk fails the job before the step starts" {
    need "a small file system needs root" unshare --mount true
    write_script <<<'head -c 5000000 /dev/zero >input; htmpirun touch ran'
    run -125 unshare --mount sh -c 'mount -t tmpfs -o size=2M small ../2; "$@"; status=$?; ls -A ../2; exit $status' - \
        timeout 60 "$HTMPIRUN" "${OPTIONS[@]}" --script ../steps
    [[ $output == *'node 2 '*'cannot store input: No space left on device'*TMPDIR && ! -e ran ]]
}

is_receiving() { # NODE
    [[ -n $(find "../$1"/.htmpirun-files-* -type f -size +1M) ]]
}

@test "a node that dies while its files are collected leaves no part of one, and the others' come home" {
    start ../out "${OPTIONS[@]}" sh -c 'echo $PPID >../launcher.$HTMPI_NODE
        case $HTMPI_NODE in 1) head -c 1000000000 /dev/zero >big ;; 2) echo whole >small ;; esac'
    wait_for is_receiving 0
    kill -KILL "$(cat ../launcher.1)"
    assert_ends_with 125
    assert_equal "$(shopt -s dotglob && echo *) $(cat small)" 'err small whole'
    assert_has err 'node 1 .*lost this node'
    rm ../1/big
}

@test "a signal calls off a move to the nodes, and leaves no part of a file" {
    write_script <<<'head -c 1000000000 /dev/zero >big; htmpirun touch ran'
    start ../out "${OPTIONS[@]}" --script ../steps
    wait_for is_receiving 1
    kill "$LAUNCHER"
    assert_ends_with 143
    prints_nothing find ../1 ../2 -mindepth 1
    rm big
}

@test "files reach many hosts with several nodes each" {
    need "a host name of its own needs root" unshare --uts true
    nodes localhost a b c d e a localhost b a
    script <<'SCRIPT'
head -c 3000000 /dev/urandom >first
on 5 'cat first first >second; md5sum first second >sums'
on '*' 'md5sum --quiet -c sums; echo ok'
SCRIPT
    assert_equal "$(grep -c ok ../out)" 10
}
