#!/usr/bin/env bats
# Failures and signals on this machine alone.
# shellcheck disable=SC2016 # the dollars of the ranks' shells

load helpers

fails_with() { # STATUS PATTERN ARGUMENT...
    local status=0
    htmpirun "${@:3}" >out 2>err || status=$?
    assert_equal "$status $(grep -c '^htmpirun: ' err)" "$1 1" || fail "$(cat err)"
    assert_has err "^htmpirun: node 0 \(.*\): $2"
    assert_no_leftovers
}

has_lines() {
    (($(grep -c "$1" out) >= $2))
}

start() { # OUTPUT ARGUMENT...
    "$HTMPIRUN" "${@:2}" >"$1" 2>err 3>&- &
    LAUNCHER=$!
}

start_waiting() { # DEED [OPTION...]
    start out -n 2 "${@:2}" "$PROGRAMS/misbehave" 1 "$1"
    wait_for has_lines waits 2
}

mpirun_pid() {
    pgrep --parent "$LAUNCHER" '^(mpirun|prterun)'
}

assert_ends_with() {
    local status=0
    wait_for eval '! kill -0 $LAUNCHER'
    wait "$LAUNCHER" || status=$?
    assert_equal "$status" "$1" || fail "$(timeout 1 cat err)"
    assert_no_leftovers
}

@test "a rank's exit code is the job's" {
    fails_with 7 'rank 1 .* exited with status 7' -n 3 "$PROGRAMS/misbehave" 1 exit 7
}

@test "a rank's crash gives 128 plus the signal" {
    fails_with 139 'rank 2 .* was killed by signal 11' -n 3 "$PROGRAMS/misbehave" 2 crash
}

@test "MPI_Abort gives its code, and a failure even where that reads as 0" {
    fails_with 42 '.*(MPI_Abort|status 42)' -n 2 "$PROGRAMS/misbehave" 1 abort 42
    for code in 0 256; do
        fails_with 1 '.*(MPI_Abort|without MPI_Finalize)' -n 2 "$PROGRAMS/misbehave" 1 abort "$code"
        fails_with 1 '.*(MPI_Abort|without MPI_Finalize)' -n 1 "$PROGRAMS/misbehave" 0 abort "$code"
    done
}

@test "a rank that exits 0 without MPI_Finalize fails the job" {
    fails_with 1 '.*without MPI_Finalize' -n 2 "$PROGRAMS/misbehave" 1 exit 0
}

@test "without an MPI too, one rank's failure stops the rest" {
    fails_with 3 'rank 1 ' --mpi none -n 2 sh -c '[ $RANK = 1 ] && exit 3; sleep 600'
}

@test "a program that is missing gives 127, and one that cannot run 126" {
    fails_with 127 "cannot find the program 'no-such-program'" no-such-program
    fails_with 127 "cannot find the program './gone'" ./gone
    echo '#!/bin/sh' >plain
    fails_with 126 'cannot run .*plain: it is not an executable file' ./plain
    printf '#!/bin/sh\r\n' >dos
    echo text >text
    chmod +x dos text
    fails_with 126 'cannot run .*dos: .*CR LF' ./dos
    fails_with 126 'cannot run .*text: it is no program' ./text
}

@test "a wrong --mpi-prefix is not passed over" {
    fails_with 125 '.*/nowhere' --mpi-prefix /nowhere true
}

@test "each rank gets a stop signal once, and time to save" {
    for signal in 15 2; do
        start_waiting wait
        kill "-$signal" "$LAUNCHER"
        assert_ends_with $((128 + signal))
        assert_equal "$(grep -c "got signal $signal" out) $(cat checkpoint.*)" \
            $'2 rank 0 got 1\nrank 1 got 1'
        rm checkpoint.*
    done
}

@test "a rank behind a shell that dies at once still has time to save" {
    start out -n 2 sh -c '"$0" 0 wait; true' "$PROGRAMS/misbehave"
    wait_for has_lines waits 2
    kill "$LAUNCHER"
    assert_ends_with 143
    has_lines saved 2
}

@test "Ctrl-C at a terminal stops the run" {
    python3 - "$HTMPIRUN" "$PROGRAMS/misbehave" >status <<'PYTHON'
import os, pty, signal, sys
signal.alarm(60)
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], [sys.argv[1], "-n", "2", sys.argv[2], "0", "wait"])
seen = b""
while seen.count(b"waits") < 2:
    seen += os.read(terminal, 1024)
os.write(terminal, b"\x03")
print(os.WEXITSTATUS(os.waitpid(pid, 0)[1]))
PYTHON
    assert_equal "$(cat status checkpoint.*)" $'130\nrank 0 got 1\nrank 1 got 1'
}

@test "a rank that ignores the signal is killed after --grace" {
    start_waiting stubborn --grace 1
    kill "$LAUNCHER"
    assert_ends_with 143
    [[ -f checkpoint.0 && ! -e checkpoint.1 ]]
}

@test "a second Ctrl-C does not wait for the grace" {
    start_waiting stubborn --grace 600
    kill -INT "$LAUNCHER"
    wait_for has_lines 'got signal 2' 2
    kill -INT "$LAUNCHER"
    assert_ends_with 130
}

@test "SIGUSR1 and SIGUSR2 are passed on each time, and stop nothing" {
    start_waiting wait
    kill -USR1 "$LAUNCHER"
    wait_for has_lines 'got signal 10' 2
    kill -USR1 "$LAUNCHER"
    wait_for has_lines 'got signal 10' 4
    kill -USR2 "$LAUNCHER"
    wait_for has_lines 'got signal 12' 2
    kill "$LAUNCHER"
    assert_ends_with 143
}

@test "killing mpirun fails the job" {
    for signal in KILL TERM; do
        start_waiting wait
        kill "-$signal" "$(mpirun_pid)"
        assert_ends_with 125
        assert_has err '^htmpirun: node 0 .*mpirun'
    done
}

@test "killing a rank's proxy is not taken for a fault of the program" {
    start_waiting wait
    kill -KILL "$(pgrep --oldest --parent "$(mpirun_pid)")"
    assert_ends_with 125
}

@test "a killed launcher leaves no process and no file, not even a rank's child" {
    start out -n 2 sh -c '"$0" 0 wait; true' "$PROGRAMS/misbehave"
    wait_for has_lines waits 2
    kill -KILL "$LAUNCHER"
    assert_ends_with 137
}

@test "what a rank leaves in the background neither holds the job nor outlives it" {
    htmpirun -n 1 sh -c 'sleep 600 & echo done' >out 2>err
    assert_has err 'killed what a rank had left running'
    assert_has out '^done$'
    assert_no_leftovers
}

@test "what a rank has put in another process group is stopped with it" {
    fails_with 3 'rank 1 ' --grace 600 -n 2 bash -c 'if ((HTMPI_RANK == 0)); then
        timeout 600 sh -c "touch started; exec sleep 600"; else
        until [[ -e started ]]; do sleep 0.05; done; fi; exit 3'
}

@test "an old log that tells of an MPI_Abort changes no status" {
    htmpirun -n 1 sh -c 'printf "MPI_ABORT was invoked on rank 0\nwith errorcode 3.\n" >&2'
    fails_with 5 'rank 0 ' -n 1 sh -c 'echo MPI_ABORT was invoked on rank 0 >&2; exit 5'
}

@test "a reader that goes away ends the run quietly" {
    htmpirun -n 2 yes 2>err | head -n 1 >out
    assert_equal "${PIPESTATUS[0]}" 141
    assert_empty err
    assert_no_leftovers
}

@test "a reader that never reads does not keep a signal from ending the run" {
    mkfifo pipe
    exec 4<>pipe
    ln -s pipe err
    start pipe -n 1 sh -c 'head -c 150000 /dev/zero; touch full; yes'
    wait_for test -e full
    kill "$LAUNCHER"
    assert_ends_with 143
}

@test "output that cannot be written is a failure" {
    run -125 eval 'htmpirun -n 1 echo lost >/dev/full'
    [[ $output == *'cannot write to standard output: No space left'* ]]
    run -125 eval 'htmpirun --dry-run >/dev/full'
}
