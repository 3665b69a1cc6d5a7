#!/usr/bin/env bats
# What a script starts besides MPI programs: services, daemons and commands of the remote shell. Its
# three nodes are this machine under three names.
# shellcheck disable=SC2016 # the dollars of the scripts

load helpers
load files

setup() {
    files_setup
    use live
}

# The launcher has said one line, which names these.
assert_ended() { # PATTERN
    assert_equal "$(grep -c '^htmpirun: ' ../err)" 1 || fail "$(cat ../err)"
    assert_has ../err "^htmpirun: the script is over, so what it left running was ended: $1"
    assert_no_leftovers
}

@test "a script has the job's size and hosts, and its ranks the size too" {
    script --cpus 2 --gpus GPU-1a2b3c4d <<'SCRIPT'
echo "$HTMPI_JOB_NODES $HTMPI_JOB_CPUS $HTMPI_JOB_GPUS ${HTMPI_JOB_HOSTS#*,}"
sed 1d "$HTMPI_JOB_HOSTFILE"
on 1 'echo $HTMPI_JOB_NODES'
SCRIPT
    assert_equal "$(xargs <../out)" '3 6 3 one,two one slots=2 two slots=2 3'
    assert_empty ../err
}

@test "a script that leaves services running ends with its own status, and one line names them" {
    write_script <<'SCRIPT'
mpirun -pernode sh -c 'trap "echo stopped; exit" TERM; : >"$NODES/events/up$HTMPI_RANK"; while :; do sleep 0.05; done 2>&-' &
await up0; await up1; await up2
tail -f /dev/null &
exit 7
SCRIPT
    run -7 job --script "$NODES/steps"
    assert_output 'stopped stopped stopped'
    assert_ended 'step 0 \(sh\), tail$'
}

@test "so does one that kills them as it exits, or that leaves a step which has not begun" {
    script <<'SCRIPT'
mpirun -pernode sh -c ': >"$NODES/events/up"; exec sleep 600' &
trap 'kill $!' EXIT
await up
SCRIPT
    assert_lacks ../err 'left running'
    script <<<'(sleep 30; htmpirun touch late) &'
    assert_ended '.*sleep'
    script <<'SCRIPT'
htmpirun sh -c ': >"$NODES/events/busy"; exec sleep 600' &
await busy
mpirun -n 1 touch late &
SCRIPT
    assert_ended 'step 0 \(sh\), a step that had not begun \(touch\)'
    [[ ! -e late ]]
}

@test "a service that ignores SIGTERM is killed after the grace" {
    script --grace 1 <<'SCRIPT'
(trap '' TERM; tell deaf; exec sleep 600) &
on 1 '(trap "" TERM; tell deafer; exec tail -f /dev/null) &>/dev/null &'
await deaf; await deafer
SCRIPT
    assert_ended 'sleep, tail$'
}

@test "a daemon that a rank starts lives until the job ends, whatever other steps do" {
    cat >daemon <<'DAEMON'
until [ -e "$NODES/events/ask" ]; do sleep 0.02; done
echo "still heard" >&2
: >"$NODES/events/answer.$1"
exec sleep 600
DAEMON
    script <<'SCRIPT'
htmpirun --overlap sh -c ': >"$NODES/events/older"; until [ -e "$NODES/events/fail" ]; do sleep 0.02; done; exit 3' 2>/dev/null &
await older
mpirun -pernode sh -c 'setsid nohup sh daemon "plain$HTMPI_RANK" >/dev/null &'
ssh one 'env -i NODES="$NODES" STARTED_BY_TEST="$STARTED_BY_TEST" setsid sh daemon stray &>/dev/null &'
tell fail
wait $! || true
mpirun -n 3 false 2>/dev/null || true
tell ask
for name in plain0 plain1 plain2 stray; do await "answer.$name"; done
SCRIPT
    assert_has ../err '^still heard$'
    assert_ended '(sh|sleep)'
}

@test "a daemon that keeps its rank's input and output does not hold the step for the grace" {
    PATIENCE=30 script --grace 600 <<<"echo | ssh one 'setsid sleep 600 <&0 &'"
    assert_ended 'sleep$'
}

@test "mpirun and ssh wait for background work that holds their output, and say so in the end" {
    PATIENCE=60 script <<'SCRIPT'
ssh one '(sleep 2; echo late) & echo early' >lines &
mpirun -pernode sh -c '(sleep 2; echo "part$HTMPI_RANK" >"part$HTMPI_RANK") &'
cat part?
wait
cat lines
ssh two '(until grep -q "waits for a background" "$NODES/said"; do sleep 0.5; done) &' 2>"$NODES/said"
SCRIPT
    assert_equal "$(xargs <../out)" 'part0 part1 part2 early late'
    assert_empty ../err
}

@test "what the script and a daemon compute counts in the job's usage" {
    echo 'import time
while time.process_time() < 0.5: pass' >burn.py
    script --usage-json usage.json <<'SCRIPT'
ssh one '(await go; /usr/bin/python3 burn.py; tell burnt; exec sleep 600) &>/dev/null &'
/usr/bin/python3 burn.py
tell go
await burnt
SCRIPT
    assert_json usage.json '.[0].job.cpu_seconds | . >= 0.95 and . < 3'
}

@test "ssh runs a command in a node's slot, with ssh's command line, streams and status" {
    head -c 3000000 /dev/urandom >"$NODES/bytes"
    script --label -n 2 <<'SCRIPT'
ssh one hostname
ssh -o BatchMode=yes -p 22 -l me two -x 'echo $HTMPI_NODE' '${HTMPI_RANK-none}' '${RANK-none}' '${SHELL:+shell}'
"$HTMPI_JOB_RSH" me@localhost -- exit 3 || echo "status $?"
ssh one cat <"$NODES/bytes" | cmp - "$NODES/bytes"
echo 'echo read' | ssh two
echo unread | { ssh -n two cat; cat; }
env -i "$(type -P ssh)" one echo bare
ssh -f one 'await go; tell gone' >/dev/null; tell go; await gone
SCRIPT
    assert_equal "$(xargs <../out)" 'one 2 none none shell status 3 read unread bare'
    assert_empty ../err
    assert_no_leftovers
}

@test "the remote shell reaches only the job's nodes, and ssh leaves other calls to the real one" {
    rm "$BATS_TEST_TMPDIR/bin/ssh"
    printf '#!/bin/sh\necho real "$@"\n' | install /dev/stdin "$BATS_TEST_TMPDIR/bin/ssh" # a stand-in
    script <<'SCRIPT'
"$HTMPI_JOB_RSH" 192.0.2.1 true || echo $?
"$HTMPI_JOB_RSH" -L 1:a:2 one || echo $?
ssh 192.0.2.1 true
ssh -N -L 1:a:2 one
SCRIPT
    assert_equal "$(xargs <../out)" '255 255 real 192.0.2.1 true real -N -L 1:a:2 one'
    assert_has ../err "192.0.2.1 is not one of the job's nodes"
    assert_has ../err 'only runs commands; leave out -L'
}

@test "under checked copies ssh works, and the real mpirun is refused with the cure" {
    use copy
    script <<SCRIPT
ssh one 'echo made >file'; cat file
timeout 60 $(type -P mpirun) -npernode 1 true >&2 || echo refused
SCRIPT
    assert_equal "$(xargs <../out)" 'made refused'
    assert_has ../err 'own mpirun cannot use node [12].*no live directory.*--setup'
}

@test "a file of --rank-output keeps the first step's lines after it was edited" {
    script <<'SCRIPT'
htmpirun -n 1 --rank-output log echo first
sed -i s/first/edited/ log
htmpirun -n 1 --rank-output ./log echo second
SCRIPT
    assert_equal "$(xargs <log)" 'edited second'
}
