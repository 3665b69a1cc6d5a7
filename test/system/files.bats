#!/usr/bin/env bats
# One working directory, for nodes that have their own: what holds both in a live directory and under
# copies. copies.bats has what only copies do, and conflicts.bats where the two ways differ.
# shellcheck disable=SC2016 # the dollars of the scripts

load helpers
load files

setup() {
    files_setup
    need "a live directory needs /dev/fuse" test -w /dev/fuse
}

@test "a program that the script builds runs in the next step, and the script reads what the ranks wrote" {
    for way in live copy; do
        use $way
        script <<'SCRIPT'
mkdir tmp
printf '#!/bin/sh\necho $HTMPI_RANK >rank.$HTMPI_RANK\n' >tmp/program
chmod +x tmp/program
htmpirun tmp/program
cat rank.*
SCRIPT
        assert_output '0 1 2'
        assert_empty ../err
        prints_nothing find "$NODES" -name '.htmpirun*'
        assert_no_leftovers
    done
}

@test "holes stay holes, and a link into the directory stays in it" {
    for way in live copy; do
        use $way
        script <<'SCRIPT'
on 1 'truncate -s 10G sparse; echo end >>sparse; ln -s $PWD/sparse link'
all 'test $(readlink link) = $PWD/sparse; test $(du -k sparse | cut -f1) -lt 4096; tail -c 4 link'
SCRIPT
        assert_output 'end end end'
        assert_equal "$(stat -c %s sparse)" 10737418244
    done
}

@test "a file that all ranks open and one writes has that one's contents" {
    for way in live copy; do
        for writer in 0 2; do
            use $way
            WRITER=$writer script <<'SCRIPT'
all 'exec 5>result; tell $N; await 0; await 1; await 2; ((N != WRITER)) || echo data >&5'
all 'cat result'
SCRIPT
            assert_output 'data data data'
            assert_files result:data
        done
    done
}

@test "equal contents are one file, and opening or chmod does not beat a write" {
    for way in live copy; do
        use $way
        input restart old
        script <<'SCRIPT'
all 'echo same >equal; : >>result; chmod u+x restart; ((N != 1)) || echo new | tee result >restart'
all 'test -x restart; cat restart'
SCRIPT
        assert_output 'new new new'
        assert_files 'equal:same restart:new result:new'
        assert_empty ../err
    done
}

@test "a log that the script has open keeps its lines, whatever a node does to its mode, time or links" {
    for way in live copy; do
        use $way
        script <<'SCRIPT'
exec >>job.log
echo before
on 1 'chmod -R g+w .; echo chmod'
on 2 'touch -d 2001-01-01 job.log'
test "$(date -r job.log +%Y)" = 2001
on 1 'ln job.log other; rm other'
htmpirun --rank-output 'rank.%r' sh -c 'chmod -R u+w .; echo $HTMPI_RANK'
echo after
SCRIPT
        assert_equal "$(xargs <job.log) $(cat rank.* | xargs)" 'before chmod after 0 1 2'
        [[ $(stat -c %A job.log) == -rw-rw* ]]
    done
}

@test "the script's lines all count while files come and go" {
    for way in live copy; do
        use $way
        script <<'SCRIPT'
{ for i in 1 2 3 4; do on 1,2 'head -c 2000000 /dev/urandom >data.$N'; done; tell done; } &
for ((count = 0; ; count++)); do
    [ ! -e "$NODES/events/done" ] || break
    echo $count >>log
    sleep 0.001
done
wait $!
on 1,2 "seq 0 $((count - 1)) | cmp - log; echo whole"
SCRIPT
        assert_output 'whole whole'
    done
}

@test "an input that is read, and only much later replaced, is no conflict" {
    for way in live copy; do
        use $way
        input best old
        script <<'SCRIPT'
on 1 'cat best; tell read; await replaced' &
await read
sleep 0.5 # copies cannot order what is closer than 0.1 s
on 0 'echo new >best'
on 2 'echo newer >best'
tell replaced
wait $!
on 1 'cat best'
SCRIPT
        assert_output 'newer old'
    done
}

@test "nor is one that is much later removed" {
    use copy
    input scratch old
    script <<'SCRIPT'
on 2 'tell started; await due; rm scratch' &
await started
sleep 0.5
cat scratch
sleep 0.5
tell due
wait $!
test ! -e scratch
SCRIPT
    assert_output old
}

@test "an open input can be read to its end after it has been changed and removed" {
    for way in live copy; do
        use $way && input a one && input b two && input c three
        script <<'SCRIPT'
on 1 'exec 5<a 6<b 7<c; mv a moved; chmod a-w b; echo four >>c; rm -f moved b c; cat <&5; cat <&6; cat <&7'
SCRIPT
        assert_output 'four one three two'
    done
}

@test "a rewrite with the same size and time counts, also with a rename or on a reused inode" {
    for way in live copy; do
        use $way
        input first aaa
        script <<'SCRIPT'
on 1 'echo bbb >first; touch -d 2020-01-01 first'
on 2 'cat first; echo ccc >first; touch -d 2020-01-01 first; mv first second'
for name in ddd eee; do
    on 1 'cat second'
    rm second; echo $name >second; touch -d 2020-01-01 second
done
on 1 'mv second second.$N'
on 2 'test ! -e first; test ! -e second; sort -u second.*'
SCRIPT
        assert_output 'bbb ccc ddd eee'
    done
}

@test "a node can rename a folder that it has known at another place" {
    for way in live copy; do
        use $way
        script <<'SCRIPT'
on 1 'mkdir done job; echo text >job/file'
mv job done
on 1 'python3 -c "import os; os.rename(\"done/job\", \"again\")"'
SCRIPT
        assert_files again/file:text
    done
}

@test "a folder that is renamed and back while steps start and end loses no file" {
    for way in live copy; do
        use $way
        script <<'SCRIPT'
mkdir a
(cd a && seq 200 | xargs touch)
python3 -c '
import os, sys
while not os.path.exists(sys.argv[1]):
    os.rename("a", "b")
    os.rename("b", "a")' "$NODES/events/done" &
for i in 1 2 3 4 5; do all true; done
tell done
wait $!
all 'test ! -e b; ls a | wc -l'
SCRIPT
        assert_output '200 200 200'
    done
}

@test "folders and files that their owner may not read or write travel, with their modes" {
    obey_modes
    for way in live copy; do
        use $way
        script <<'SCRIPT'
on 1 'mkdir -p drop/deep locked; echo 1 | tee drop/deep/in locked/in >secret
      chmod 300 drop/deep drop; chmod 555 locked; chmod 000 secret; ! cat secret 2>/dev/null'
on 2 'echo 2 >drop/deep/more; chmod 755 locked; echo 2 >locked/more; chmod 555 locked'
all 'echo $(stat -c %a drop drop/deep locked secret) $(cat {drop/deep,locked}/{in,more})'
on 2 'chmod 400 secret; cat secret; rm drop/deep/in'
all 'test ! -e drop/deep/in'
SCRIPT
        assert_equal "$(sort -u ../out | xargs)" '1 300 300 555 0 1 2 1 2'
    done
}

@test "files move when the script has tidied the directory, or made it read-only" {
    obey_modes
    for way in live copy; do
        use $way
        input out/kept 0
        script <<'SCRIPT'
find . -type d -empty -delete
on 1 'echo 1 >out/first'
chmod a-w .
on 2 'cp out/first out/second'
all 'cat out/second'
SCRIPT
        assert_output '1 1 1'
        assert_equal "$(stat -c %a .)" 555
    done
}

@test "a job works in a directory that is read-only from the start" {
    obey_modes
    for way in live copy; do
        use $way
        input out/kept 0
        chmod a-w ../[012]
        job sh -c 'echo $HTMPI_NODE >out/$HTMPI_NODE' || fail "$(cat ../err)"
        assert_files 'out/0:0 out/1:1 out/2:2 out/kept:0'
    done
}

@test "the directory's absolute path works on every node, in arguments, variables and --wdir" {
    for way in live copy; do
        use $way
        script <<'SCRIPT'
mkdir sub
export RESULT=$PWD/sub/result
htmpirun --wdir "$PWD/sub" sh -ec 'test "$1" = "${PWD%/sub}:/work"; test "$2" = "-I$PWD"
    test "$RESULT" = "$PWD/result"; echo $HTMPI_NODE >"$0.$HTMPI_NODE"' "$PWD/new" "$PWD:/work" "-I$PWD/sub"
SCRIPT
        assert_files 'new.0:0 new.1:1 new.2:2'
    done
}

@test "a spawn's absolute wdir is there on a host that lacks node 0's folder" {
    for way in live copy; do
        use $way localhost one
        printf '%s\n' '#!/bin/sh' 'cd /; exec unshare --uts --mount sh -c \
            "mount -t tmpfs empty $NODES/0; hostname $1; exec $2 $3"' >../rsh
        mkdir sub
        WORKERS_DIRECTORY=$PWD/sub job --mpi auto -n 1 "$PROGRAMS/manager" 1
        [[ $way == live ]] && folder=0 || folder=1
        assert_json ../out 'map(select(.worker) | [.host, .directory]) == [["one", $sub]]' --arg sub "$NODES/$folder/sub"
    done
}

@test "a step on node 0 sends the other nodes nothing" {
    for way in live copy; do
        use $way
        script <<<'all "echo \$N >result.\$N"; on 0 "cat result.*"'
        assert_output '0 1 2'
        prints_nothing find ../1 ../2 -type f ! -path '../1/result.1' ! -path '../2/result.2'
    done
}

# ENSEMBLE_MEMBERS (16) makes a longer stress test of it.
@test "an ensemble of background steps with files of their own succeeds" {
    export COUNT=${ENSEMBLE_MEMBERS:-16}
    for way in live copy; do
        use $way
        input common 0
        PATIENCE=$((60 + 2 * COUNT)) script --cpus 2 <<'SCRIPT'
member() {
    mkdir -p runs/$1
    echo $1 >runs/$1/in
    htmpirun -n 1 sh -ec 'mkdir -p out; cd runs/$0; exec 5>log; cat in ../../common >part; echo 1 >&5
        mv part result; mkdir tmp; cp result tmp; sleep 0.0$(($0 % 5)); rm -r tmp' $1
    cat runs/$1/log >>runs/$1/result
    htmpirun -n 1 sh -ec 'echo 2 >>runs/$0/result; cp runs/$0/result out/$0' $1
    test "$(xargs <out/$1)" = "$1 0 1 2"
    rm -r runs/$1
}
for lane in 0 1 2 3 4 5 6 7; do
    for ((i = lane; i < COUNT; i += 8)); do member $i; done &
    lanes+=($!)
done
for lane in "${lanes[@]}"; do wait $lane; done
all 'ls out | wc -l; ls runs'
SCRIPT
        assert_output "$COUNT $COUNT $COUNT"
        assert_empty ../err
    done
}

@test "what --setup makes is each node's own, and changes to it travel between steps" {
    for way in live copy; do
        use $way
        echo 'mkdir -p env empty; hostname | tee env/host >host; echo old >env/config' >../setup
        script --setup ../setup <<'SCRIPT'
all 'test $(cat host) = $(hostname); test $(cat env/host) = $(hostname); test $(stat -fc %T env) != fuse
     echo $N >empty/$N'
echo new >env/config
on 1 'cat env/config empty/*; echo added >env/added'
on 2 'cat env/added; rm env/config'
all 'test ! -e env/config'
SCRIPT
        assert_output '0 1 2 added new'
        assert_equal "$(cat host env/added | xargs)" "$(hostname) added"
    done
}

@test "a path that --setup has stored leads to the job's directory, and not to the node's old inputs" {
    for way in live copy; do
        use $way
        input src/conf old
        echo 'mkdir env; ln -s $PWD/src env/src; echo $PWD/src >env/path; export OPTS="-v --in=$PWD/src/conf"' >../setup
        script --setup ../setup <<'SCRIPT'
echo new >src/conf
on 1 'cat env/src/conf $(cat env/path)/conf ${OPTS#*=}; echo written >env/src/result'
cat src/result
SCRIPT
        assert_output 'new new new written'
    done
}

@test "a variable that names TMPDIR, or a link that --setup has made, still leads to the node's own" {
    use live
    echo 'hostname >../host.$(hostname); ln -s $NODES/host.$(hostname) data; export DATA=$PWD/data
        mkdir -p scratch/job; export TMPDIR=$PWD/scratch/job' >../setup
    script --report --setup ../setup <<'SCRIPT'
on 1,2 'echo $N >$TMPDIR/mine; tell $N; await 1; await 2; cat $TMPDIR/mine $DATA'
SCRIPT
    assert_output '1 2 one two'
    assert_has ../err '^files: live, .* in a namespace'
}

@test "a variable of --setup's follows a node that works in node 0's folder" {
    use live localhost localhost
    input conf old
    echo 'mkdir env; echo $$ >env/own; export OPTS="$PWD/conf -I$PWD/conf x=$PWD/conf,y" OWN="$PWD/env/own -v"' >../setup
    script --setup ../setup <<<'on 1 "echo \$OPTS \$OWN"'
    assert_equal "$(cat ../out)" "$PWD/conf -I$PWD/conf x=$PWD/conf,y $NODES/1/env/own -v"
}

@test "what --setup has made in a folder of inputs stays the node's own, until the folder is replaced" {
    use live
    input src/deep/in text
    input other/deep/in text
    echo 'hostname | tee src/deep/host >other/deep/host' >../setup
    script --setup ../setup <<'SCRIPT'
touch src/new src/deep/new
on 1 'cat src/deep/host'
mv src old; mv other src
on 2 'cat src/deep/host'
SCRIPT
    assert_output "$(printf '%s\n' one "$(hostname)" | sort | xargs)"
}

@test "a folder that is removed and made again travels, though its files keep their sizes and times" {
    for way in live copy; do
        use $way
        script <<'SCRIPT'
for i in 1 2 3; do
    make="rm -rf case; mkdir case; echo \${N}$i >case/seed; touch -d 2020-01-01 case/seed"
    N=0 bash -c "$make"; on 1 'cat case/seed'
    on 1 "$make"; cat case/seed
done
SCRIPT
        assert_output '01 02 03 11 12 13'
    done
}

@test "in a live directory, an empty folder of --setup's is shared at once, and a filled one is local" {
    use live
    echo 'mkdir env empty; touch env/file' >../setup
    script --setup ../setup <<'SCRIPT'
on 1,2 'echo $N >empty/$N; tell $N; await 1; await 2; cat empty/*
        [[ $(stat -fc %T empty) == fuse* && $(stat -fc %T env) != fuse* ]]'
SCRIPT
    assert_output '1 1 2 2'
}

@test "nodes that share a folder, or node 0's host, just work in node 0's folder" {
    for way in live copy; do
        use $way localhost one localhost
        rmdir ../1 && ln -s 0 ../1
        script <<<'all "echo \$N >>log"; on 2 "ls -A"'
        assert_output log
        assert_files 'log:0 log:1 log:2'
        assert_empty ../err
        prints_nothing ls -A ../2
    done
}

@test "results come home after a rank's failure, and after a signal" {
    for way in live copy; do
        use $way
        run -3 job sh -c '[ $HTMPI_NODE != 2 ] || { echo last >words; exit 3; }'
        start ../out "${OPTIONS[@]}" sh -c 'trap "echo saved >state.$HTMPI_NODE; exit" TERM; echo up; while :; do sleep 0.05; done'
        wait_for eval '(($(wc -l <../out) == 3))'
        kill "$LAUNCHER"
        assert_ends_with 143
        assert_equal "$(cat words state.* | xargs)" 'last saved saved saved'
    done
}

@test "a step's state comes home if a signal arrives just as another step's files do" {
    for way in live copy; do
        use $way
        write_script <<'SCRIPT'
on 2 'trap "echo saved >state; exit" TERM; tell up; while :; do sleep 0.05; done' &
await up
on 1 'fallocate -l 200M big; tell written'
wait
SCRIPT
        start ../out "${OPTIONS[@]}" --script ../steps
        if [[ $way == copy ]]; then await_arrival 0; else wait_for test -e ../events/written; fi
        kill "$LAUNCHER"
        assert_ends_with 143
        assert_equal "$(cat state) $(stat -c %s big)" 'saved 209715200'
    done
}

@test "files reach many hosts with several nodes each" {
    for way in live copy; do
        use $way localhost a b c d e a localhost b a
        script <<'SCRIPT'
head -c 3000000 /dev/urandom >first
on 6 'cat first first >second; md5sum first second >sums'
all 'md5sum --quiet -c sums; echo ok'
SCRIPT
        assert_equal "$(grep -c ok ../out)" 10
    done
}
