#!/usr/bin/env bats
# --setup and --script on this machine alone.
# shellcheck disable=SC2016 # the dollars of jq and of the scripts

load helpers

@test "what --setup exports or unsets reaches the ranks, and its output stays off theirs" {
    printf '%s\n' 'echo loading' 'export LOADED="a b" OMP_NUM_THREADS=1' 'unset STALE' 'cd /' >'my env.sh'
    STALE=1 htmpirun --setup 'my env.sh' -n 1 "$PROGRAMS/probe" >out 2>err
    assert_json out '.[0] | .env.LOADED == "a b" and .env.STALE == null and .cwd == $here' \
        --arg here "$(pwd -P)"
    assert_equal "$(cat err)" loading
}

LIMITS='ulimit -S -s; ulimit -f; ulimit -t; ulimit -n; ulimit -H -n; ulimit -c; umask; nice'

@test "the limits and the umask of --setup bind the ranks, and not the launcher" {
    echo 'ulimit -S -s 4321; ulimit -f 100 -t 1 -n 64 -c 0; umask 027' >env.sh
    assert_equal "$(htmpirun --setup env.sh -n 1 bash -c "$LIMITS")" "$(bash -c ". ./env.sh; $LIMITS")"
    htmpirun --setup env.sh -n 30 seq 20000 >out
    assert_equal "$(wc -l <out)" 600000
    echo 'ulimit -f 0' >env.sh
    assert_equal "$(htmpirun --setup env.sh -n 1 bash -c 'ulimit -f')" 0
}

@test "a rank has the limits that the launcher was started with, not those that it raised for itself" {
    assert_equal "$(ulimit -Sn 200 && htmpirun -n 1 bash -c 'ulimit -n')" 200
}

@test "a step's ranks inherit what a child of the script would, and the next step's do not" {
    echo 'ulimit -S -s 4321' >env.sh
    cat >steps <<SCRIPT
both() { bash -c '$LIMITS' >>expected; htmpirun -n 1 bash -c '$LIMITS' >>got; }
(ulimit -s hard; ulimit -f 5000 -n 99; umask 077; renice -n 3 \$BASHPID >/dev/null; both
    htmpirun -n 1 --rank-output private true)
both
SCRIPT
    htmpirun --setup env.sh --script steps
    diff expected got
    assert_has got '^4321$'
    assert_equal "$(stat -c %a private)" 600
}

@test "set -e in --setup stops at the command that fails" {
    seq 100000 >data
    tar -cf - data | head -c 5000 >cut.tar
    printf '%s\n' 'set -e' 'tar -xf cut.tar' 'export HALF=1' >env.sh
    fails_with 125 '--setup env.sh exited with status 2.*tar' --setup env.sh touch ran
    printf '%s\n' 'set -eu -o pipefail' 'false | true' 'true' >env.sh
    fails_with 125 '--setup env.sh exited with status 1' --setup env.sh touch ran
    [[ ! -e ran ]]
    printf '%s\n' 'set -eux' 'export WHOLE=1' >env.sh
    assert_equal "$(htmpirun --setup env.sh -n 1 printenv WHOLE)" 1
}

@test "all that --setup prints is shown, as it prints it" {
    printf '%s\n' 'echo one' 'echo two >/dev/stderr' 'echo three >/dev/stdout' 'seq 100000' >env.sh
    htmpirun --setup env.sh true 2>err
    cmp err <(printf '%s\n' one two three && seq 100000)
    printf '%s\n' 'echo loading' 'sleep 600' >env.sh
    start out --setup env.sh true
    wait_for grep loading err
    kill "$LAUNCHER"
    assert_ends_with 143
    run -125 htmpirun --setup env.sh --start-timeout 1 true
    assert_equal "${lines[0]}" loading
}

@test "a script or a set-up file may be a pipe, and a script of any size has its own interpreter" {
    run -3 htmpirun --script <(echo 'exit 3')
    run -4 htmpirun --script /dev/stdin <<<$'#!/usr/bin/env python3\nraise SystemExit(4)'
    echo 'export A=b' >env.sh
    assert_equal "$(htmpirun --setup /dev/stdin -n 1 printenv A <env.sh)" b
    mkfifo late
    { sleep 0.5 && echo 'exit 5' >late; } 3>&- &
    run -5 htmpirun --script late
    run -2 htmpirun --script late
    [[ $output == *'--script late: nothing writes to it'* ]]
    { echo '#!/usr/bin/env python3' && yes '# padding' | head -n 20000 && echo 'print("python")'; } >large
    assert_equal "$(htmpirun --script large)" python
}

@test "a script or a set-up file as Windows saves it is refused, with the cause and the cure" {
    printf 'export A=data\r\ntouch ran\r\n' >crlf
    printf '#!/bin/bash\n\ntouch ran\r\n' >mixed
    printf '# a comment\rtouch ran\r' >cr
    printf '\xef\xbb\xbfexport A=data\ntouch ran\n' >bom
    echo 'touch ran' | iconv -t UTF-16 >utf16
    for case in 'crlf: line 1 ends in CR LF.*dos2unix' 'mixed: line 3 ends in CR LF' 'cr: .*mac2unix' \
        'bom begins with a byte-order mark.*dos2unix' 'utf16 is in UTF-16'; do
        fails_with 2 "--script $case" --script "${case%%[: ]*}"
        run -125 htmpirun --setup "${case%%[: ]*}" touch ran
        assert_has <(echo "$output") "^htmpirun: --setup $case"
    done
    assert_equal "$(echo ran*)" 'ran*'
    printf '#!/usr/bin/env python3\r\nprint("fine")\r\n' >python
    assert_equal "$(htmpirun --script python)" fine
}

@test "a --setup that fails, exits, hangs or is missing fails the job and says which" {
    echo 'echo no such module >&2; false' >fails.sh
    run -125 htmpirun --setup fails.sh true
    [[ $output == *'node 0 ('*'--setup fails.sh exited with status 1'*'no such module' ]]
    echo 'exit 0' >exits.sh
    run -125 htmpirun --setup exits.sh true
    [[ $output == *'use return' ]]
    echo 'sleep 600' >hangs.sh
    run -125 htmpirun --setup hangs.sh --start-timeout 1 true
    [[ $output == *'did not finish --setup within 1 s'* ]]
    run -125 htmpirun --setup missing.sh true
    [[ $output == *'cannot read --setup missing.sh'* ]]
    assert_no_leftovers
}

@test "steps inherit the job's options, and may change them" {
    cat >steps <<'SCRIPT'
htmpirun sh -c 'echo "first $HTMPI_SIZE $A"'
export A=changed
htmpirun -n 1 sh -c 'echo "second $HTMPI_SIZE $A $B"'
echo "script $1"
SCRIPT
    A=a htmpirun --ranks-per-node 2 -x B=b --script steps argument >out
    assert_equal "$(cat out)" $'first 2 a\nfirst 2 a\nsecond 1 changed b\nscript argument'
    assert_no_leftovers
}

@test "a step has its own streams, directory and status, and the script's status is the job's" {
    mkdir sub
    cat >steps <<'SCRIPT'
#!/bin/sh -u
cd sub
echo input | htmpirun -n 1 sh -c 'cat; pwd -P; exit 7' >result 2>message
echo "status $?"
htmpirun -n 1 true && exit 5
SCRIPT
    run -5 htmpirun --script steps
    assert_equal "$output" 'status 7'
    assert_equal "$(cat sub/result)" $'input\n'"$(pwd -P)/sub"
    assert_has sub/message '^htmpirun: node 0 .*exited with status 7'
}

@test "steps that are started together take turns" {
    cat >steps <<'SCRIPT'
for _ in 1 2 3; do
    htmpirun -n 1 sh -c 'echo begin; sleep 0.2; echo end' &
done
wait
SCRIPT
    assert_equal "$(htmpirun --script steps | xargs)" 'begin end begin end begin end'
}

@test "a step that is killed takes its ranks along, and the script goes on" {
    cat >steps <<'SCRIPT'
for signal in TERM KILL; do
    htmpirun -n 2 sh -c 'touch started; exec sleep 600' &
    until rm started 2>/dev/null; do sleep 0.05; done
    kill -$signal $!
    wait $!
    echo $?
    htmpirun -n 1 rm -f started
done
SCRIPT
    assert_equal "$(htmpirun --script steps | xargs)" '143 137'
    assert_no_leftovers
}

@test "a signal to the job reaches a step's ranks once, and no later step starts" {
    printf '%s\n' 'trap : TERM' "htmpirun -n 2 '$PROGRAMS/misbehave' 0 wait" 'htmpirun touch later' >steps
    "$HTMPIRUN" --script steps >out 2>err 3>&- &
    wait_for grep 'rank 1 waits' out
    wait_for grep 'rank 0 waits' out
    kill $!
    wait $! || status=$?
    assert_equal "$status $(cat checkpoint.*)" $'143 rank 0 got 1\nrank 1 got 1'
    [[ ! -e later ]]
    assert_no_leftovers
}

@test "a step cannot change what belongs to the job, and a missing script gives 127" {
    echo 'htmpirun --setup env.sh true' >steps
    run -2 htmpirun --script steps
    [[ $output == *'--setup holds for the whole job'* ]]
    run -127 htmpirun --script missing
}

@test "a step that is cancelled at any moment of its start leaves the job and the next step alone" {
    printf "%s localhost 22 me $PWD\n" 0 1 >contact
    cat >steps <<'SCRIPT'
for ((round = 0; round < $1 * 10; round++)); do
    htmpirun sleep 600 2>/dev/null &
    sleep "0.$(printf %03d $((10 + round * 7 % 120)))"
    kill $!
    wait $!
    [[ $? == 143 ]] || exit 9
done
htmpirun echo last
SCRIPT
    PATIENCE=600 htmpirun --contact-file contact --cpus 1 --script steps "${RACE_ROUNDS:-3}" >out 2>err
    assert_equal "$(xargs <out)" 'last last'
    assert_lacks err htmpirun:
    assert_no_leftovers
}

@test "a DEBUG trap in --setup, and Windows' line ends in a here-document, do no harm" {
    printf '%s\n' "trap 'echo traced' DEBUG" 'export MINE=set' >setup
    printf '#!/bin/bash\ncat >deck <<END\nline\r\nEND\nhtmpirun printenv MINE\n' >steps
    htmpirun -n 1 --setup setup --script steps >out
    assert_equal "$(cat out)" set
    cmp deck <(printf 'line\r\n')
}
