#!/usr/bin/env bats
# Steps that run at the same time, and time limits, on this machine alone.
# shellcheck disable=SC2016 # the dollars of the scripts

load helpers

# The script's ranks have `await FILE`. Two nodes have two CPUs each, and a folder each.
two_nodes() {
    mkdir -p other
    printf '%s\n' "0 localhost 22 me $PWD/head" "1 localhost 22 me $PWD/other" >contact
    printf '#!/bin/sh\nfor file; do until [ -e "$MEET/$file" ]; do sleep 0.02; done; done\n' |
        install /dev/stdin "$BATS_TEST_TMPDIR/bin/await"
    install -D /dev/stdin head/steps
    (export MEET=$PWD && cd head && htmpirun --contact-file ../contact --cpus 2 --script steps)
}

@test "exact steps run side by side on all nodes" {
    two_nodes >out <<'SCRIPT'
for i in 1 2 3 4; do
    htmpirun --exact -n 1 sh -c "touch \$MEET/$i; await 1 2 3 4; echo \$HTMPI_NODE" &
done
wait
SCRIPT
    assert_equal "$(sort out | xargs)" '0 0 1 1'
    assert_no_leftovers
}

@test "steps side by side have different CPUs and GPUs" {
    need 'it takes two CPUs' test "$(nproc)" -ge 2
    cat >steps <<'SCRIPT'
for i in 1 2; do
    mpirun -n 1 sh -c "touch $i; until [ -e 1 -a -e 2 ]; do sleep 0.02; done
        echo \$HTMPI_RANK_CPUS \$CUDA_VISIBLE_DEVICES" &
done
wait
SCRIPT
    htmpirun --cpus 2 --gpus GPU-1a2b3c4d,GPU-5e6f7a8b --script steps >out
    assert_equal "$(xargs -n 1 <out | sort -u | wc -l)" 4
}

@test "a large step is not overtaken by small ones, but steps on other nodes go on" {
    two_nodes >out <<'SCRIPT'
queued() { "$@" & until ls -l /proc/$!/fd | grep -q socket; do sleep 0.02; done; sleep 0.2; }
htmpirun --exact -n 1 sh -c 'touch $MEET/first; await go; echo first' &
await first
queued htmpirun --nodes 0 -n 1 echo large
queued htmpirun --nodes 0 --exact -n 1 echo small
htmpirun --exact -n 1 echo elsewhere
touch "$MEET/go"
wait
SCRIPT
    assert_equal "$(xargs <out)" 'elsewhere first large small'
}

@test "a step that fails, is cancelled or runs out of time leaves the others alone" {
    two_nodes >out 2>err <<'SCRIPT'
mpirun -n 2 --map-by node sh -c 'touch $MEET/up$HTMPI_RANK; await go; echo survived' &
await up0 up1
mpirun -n 2 --map-by node sh -c '[ $HTMPI_RANK = 0 ] || exit 3; sleep 600'; echo $?
mpirun -n 2 --timeout 1 sleep 600; echo $?
for signal in TERM KILL; do
    mpirun -n 2 sh -c "touch \$MEET/$signal; exec sleep 600" &
    await $signal; kill -$signal $!; wait $!; echo $?
done
touch "$MEET/go"
wait
SCRIPT
    assert_equal "$(xargs <out)" '3 124 143 137 survived survived'
    assert_no_leftovers
}

@test "rank 0 gets all of its input on another node, or leaves it unread" {
    two_nodes >out <<'SCRIPT'
seq 500000 | htmpirun --nodes 1 -n 1 cksum
yes | htmpirun --nodes 1 -n 1 head -n 1
htmpirun --nodes 1 -n 1 cat </dev/null
SCRIPT
    assert_equal "$(xargs <out)" "$(seq 500000 | cksum) y"
    assert_equal "$(echo own | htmpirun --contact-file contact --nodes 1 -n 1 cat)" own
    assert_no_leftovers
}

@test "steps in one pipeline run together, whatever they take and whatever is between them" {
    two_nodes >out <<'SCRIPT'
set -o pipefail
mpirun -n 1 seq 200000 | mpirun -n 1 wc -l
htmpirun -n 1 seq 200000 | htmpirun -n 1 wc -l
{ sleep 0.3; htmpirun -n 1 seq 200000; } | sort | cat | htmpirun -n 1 cat | htmpirun -n 1 wc -l
for _ in 1 2 3 4 5; do mpirun -n 1 seq 200000 | { sleep 0.3; mpirun -n 1 wc -l; } & done
wait
SCRIPT
    assert_equal "$(uniq -c out | xargs)" '8 200000'
}

@test "a step runs when the reader or the writer of a running one waits for it" {
    two_nodes >out <<'SCRIPT'
htmpirun -n 1 seq 200000 | tee >(htmpirun -n 1 wc -l >count) >/dev/null; htmpirun -n 1 true
until [ -s count ]; do sleep 0.02; done; cat count
htmpirun -n 1 seq 200000 | xargs -n 10000 htmpirun -n 1 echo >words; wc -w <words
paste <(htmpirun -n 1 seq 200000) <(htmpirun -n 1 seq 200000) | wc -l
while read -r _; do htmpirun -n 1 echo 200000 </dev/null; break; done < <(htmpirun -n 1 seq 200000)
{ await up; htmpirun -n 1 seq 200000 >list; cat list; } | htmpirun -n 1 sh -c 'touch $MEET/up; wc -l'
SCRIPT
    assert_equal "$(uniq -c out | xargs)" '5 200000'
}

@test "a step runs when the parent that feeds a running one waits for it" {
    two_nodes >out <<'SCRIPT'
later() { await "$1"; htmpirun -n 1 seq 200000; }
count() { exec htmpirun -n 1 sh -c "touch \$MEET/$1; wc -l"; }
{ later a | tee >(count a >&3) >/dev/null; } 3>&1 | cat
{ later b | tee >(count b >&3) >(await b; count c >&3) >/dev/null; } 3>&1 | cat
{ cat <(later d) > >(count d); } | cat
{ later e | tee >(cat | count e >&3) >/dev/null; } 3>&1 | cat
SCRIPT
    assert_equal "$(uniq -c out | xargs)" '5 200000'
}

@test "steps that only have pipes of their own still take turns" {
    two_nodes >out <<'SCRIPT'
for _ in 1 2; do
    echo | htmpirun -n 1 sh -c 'mkdir $MEET/lock && sleep 0.4 && rmdir $MEET/lock && echo alone' | cat &
done
wait
flood() { htmpirun -n 1 sh -c 'mkdir $MEET/lock && seq 900000 && rmdir $MEET/lock && echo alone >&2'; }
{ flood & flood; wait; } 2>said | { sleep 3; cat >/dev/null; }
cat said
SCRIPT
    assert_equal "$(xargs <out)" 'alone alone alone alone'
}

@test "a step with --overlap, or with a count for each node, neither waits nor is waited for" {
    two_nodes >out <<'SCRIPT'
mpirun -npernode 1 sh -c 'touch $MEET/monitor$HTMPI_RANK; await done' &
htmpirun --overlap sh -c 'touch $MEET/overlap; await done' &
await monitor0 monitor1 overlap
mpirun -np 4 sh -c 'touch $MEET/busy; await late' &
await busy
mpirun -np 4 true &
for option in --oversubscribe '--bind-to none' --overlap; do mpirun $option -np 1 echo beside; done
touch "$MEET"/{late,done}
wait
SCRIPT
    assert_equal "$(xargs <out)" 'beside beside beside'
    assert_no_leftovers
}

@test "steps beside one that overlaps still have different CPUs" {
    need 'it takes two CPUs' test "$(nproc)" -ge 2
    cat >steps <<'SCRIPT'
mpirun -pernode sh -c 'touch up; until [ -e 2 ]; do sleep 0.02; done' &
until [ -e up ]; do sleep 0.02; done
for i in 1 2; do
    mpirun -n 1 --report sh -c "touch $i; until [ -e 1 -a -e 2 ]; do sleep 0.02; done; echo \$HTMPI_RANK_CPUS" &
done
wait
SCRIPT
    htmpirun --cpus 2 --script steps >out 2>err
    assert_equal "$(sort -u out | wc -l)" 2
    (($(nproc) > 2)) || [[ $(grep -c 'another htmpirun job' err) != 2 ]]
}

@test "a step that has waited for ten seconds says for whom" {
    two_nodes <<'SCRIPT'
mpirun -np 4 sh -c 'touch $MEET/up; until [ -s said ]; do sleep 0.05; done' &
await up
mpirun -np 1 touch ran 2>said
wait
SCRIPT
    assert_has head/said '^htmpirun: this step has waited 10 s for .* step 0 \(sh\).*--overlap'
    [[ -e head/ran && $(wc -l <head/said) == 1 ]]
}

@test "files move around one step while another goes on writing its own" {
    two_nodes >out 2>err <<'SCRIPT'
htmpirun --nodes 1 --exact -n 1 sh -c 'i=0; touch $MEET/up; until [ -e $MEET/go ]; do
    i=$((i + 1)); echo $i >>log; rm -f state; echo $i >state; mkdir d; rmdir d
    [ "$(cat state)" = $i ] || echo lost; done; echo $i >count' &
await up
for i in $(seq 30); do
    echo "$i" >input
    htmpirun --nodes $((i % 2)) --exact -n 1 cp input "result.$i"
    cmp input "result.$i"
done
touch "$MEET/go"
wait
seq "$(cat count)" | cmp - log && cmp count state && [ ! -e d ] && echo whole
SCRIPT
    assert_equal "$(cat out err)" whole
}

@test "two steps that append to one name at the same time lose no line" {
    two_nodes 2>err <<'SCRIPT'
htmpirun --nodes 1 -n 1 sh -c 'touch $MEET/up; await go; echo late >>log' &
await up
htmpirun --nodes 0 -n 1 sh -c 'echo early >>log'
touch "$MEET/go"
wait
SCRIPT
    assert_equal "$(xargs <head/log)" 'early late'
    assert_empty err
}

WARNED='trap "echo warned" USR1; trap "echo stopped; exit" TERM; while :; do sleep 0.05; done 2>/dev/null'

@test "a job's time limit warns the ranks, then stops them, and gives 124" {
    run -124 htmpirun --time 3 --time-signal USR1@1 -n 1 sh -c "$WARNED"
    assert_equal "${lines[*]:0:2} ${lines[-1]}" 'warned stopped htmpirun: the job has run for its limit of 3 s, and is stopped; raise --time'
    printf '%s\n' 'htmpirun -n 1 true' 'sleep 600' >steps
    run -124 htmpirun --time 1 --script steps
    echo 'sleep 600' >slow
    run -124 htmpirun --time 1 --setup slow true
    htmpirun --time 1h --time-signal USR1@5m true
    assert_no_leftovers
}

@test "a step's time limit ends only that step, and does not count its wait" {
    cat >steps <<SCRIPT
htmpirun --time 3 --time-signal USR1@1 -n 1 sh -c 'touch up; $WARNED' &
until [ -e up ]; do sleep 0.02; done
htmpirun --time 2 -n 1 echo next >next
wait \$!; echo \$?
SCRIPT
    htmpirun --script steps >out 2>err
    assert_equal "$(cat out next | xargs)" 'warned stopped 124 next'
    assert_has err 'the step has run for its limit of 3 s'
}

@test "a time limit hides no earlier failure, and cuts no output short" {
    run -3 htmpirun --time 2 --grace 3 -n 2 sh -c 'trap "" TERM; [ $HTMPI_RANK = 1 ] && sleep 0.3 && exit 3; sleep 600'
    assert_equal "$(htmpirun --time 1 -n 1 seq 20000 | { sleep 2 && wc -l; })" 20000
}

@test "a time or a signal that makes no sense is refused" {
    for case in '--time soon;give a time such as 90s' '--time-signal USR1;such as USR1@5m' \
        '--time 9 --time-signal KILL@5;can be caught' \
        '--time-signal USR1@5;no limit to warn of' '--time 5 --time-signal USR1@5;give it less time'; do
        read -ra words <<<"${case%;*}"
        run -2 htmpirun "${words[@]}" true
        [[ $output == *"${case#*;}"* ]]
        run -2 htmpirun --script <(echo "htmpirun ${case%;*} true")
        [[ $output == *"${case#*;}"* ]]
    done
}
