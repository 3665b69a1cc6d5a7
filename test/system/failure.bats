#!/usr/bin/env bats
# Failures and signals on this machine alone.
# shellcheck disable=SC2016 # the dollars of the ranks' shells

load helpers

has_lines() {
    (($(grep -c "$1" out) >= $2))
}

start_waiting() { # DEED [OPTION...]
    start out -n 2 "${@:2}" "$PROGRAMS/misbehave" 1 "$1"
    wait_for has_lines waits 2
}

mpirun_pid() {
    pgrep --parent "$LAUNCHER" '^(mpirun|prterun)'
}

@test "a rank's exit code is the job's" {
    fails_with 7 'rank 1 .* exited with status 7' -n 3 "$PROGRAMS/misbehave" 1 exit 7
}

@test "a rank's crash gives 128 plus the signal" {
    fails_with 139 'rank 2 .* was killed by signal 11' -n 3 "$PROGRAMS/misbehave" 2 crash
}

@test "MPI_Abort gives its code, and a failure even where that reads as 0" {
    for code in 42 1 14 255 0 256; do
        for rank in 0 1; do
            run htmpirun -n $((rank + 1)) "$PROGRAMS/misbehave" "$rank" abort "$code"
            # On a busy host Open MPI 4.1.4 often loses its own message. Its status remains, unless that is 0.
            if [[ $output == *'MPI_ABORT was invoked'* ]]; then
                assert_equal "$status" $((code % 256 ? code : 1))
                assert_has <(echo "$output") "^htmpirun: node 0 .*: rank $rank called MPI_Abort with code $code;"
            elif ((code % 256 > 1)); then
                assert_equal "$status" "$code"
                # Without the message, an abort with 14 looks like a lost peer's exit.
                ((code == 14)) || assert_has <(echo "$output") '^htmpirun: .*called MPI_Abort'
            fi
            assert_no_leftovers
        done
    done
}

@test "the status and the message do not depend on how soon mpirun reacts" {
    for deed in 'abort 0:1:called MPI_Abort with code 0' 'abort 42:42:called MPI_Abort with code 42' \
        'exit 14:14:exited with status 14; see its output' 'exit 0:1:without MPI_Finalize'; do
        IFS=: read -r words status message <<<"$deed"
        rm -f go
        # shellcheck disable=SC2086 # two words
        MISBEHAVE_AFTER=go start out -n 2 "$PROGRAMS/misbehave" 1 $words
        wait_for has_lines ready 2
        kill -STOP "$(mpirun_pid)"
        touch go
        sleep 2
        kill -CONT "$(mpirun_pid)"
        assert_ends_with "$status"
        # An abort whose message Open MPI has lost is worded otherwise.
        [[ $words == abort* ]] && ! grep -q 'MPI_ABORT was invoked' err ||
            assert_has err "^htmpirun: .*rank 1 .*$message"
    done
}

@test "a status or words that MPI has for a lost peer are a rank's own if nothing else has failed" {
    fails_with 14 'rank 0 \(sh\) exited with status 14; see its output$' -n 1 sh -c 'exit 14'
    assert_equal "$(wc -l <err)" 1
    fails_with 14 'rank 1 .* exited with status 14; see its output$' -n 2 "$PROGRAMS/misbehave" 1 exit 14
    assert_equal "$(wc -l <err)" 1
}

@test "with --keep-going the other ranks finish, and the status is the first failure's" {
    for mpi in auto none; do
        rm -f failed.*
        run -14 htmpirun --mpi "$mpi" --keep-going -n 3 bash -c '
            until ((HTMPI_RANK == 0)) || { [[ -s failed.$((HTMPI_RANK - 1)) ]] &&
                ! kill -0 "$(<failed.$((HTMPI_RANK - 1)))"; } 2>/dev/null; do sleep 0.05; done
            echo $$ >failed.$HTMPI_RANK
            case $HTMPI_RANK in 0) exit 14 ;; 1) kill -SEGV $$ ;; 2) sleep 0.3; echo finished ;; esac'
        assert_has <(echo "$output") '^finished$'
        assert_has <(echo "$output") '^htmpirun: going on, .*rank 1 .*signal 11'
        assert_has <(echo "${lines[-1]}") '^htmpirun: node 0 .*rank 0 .*status 14'
    done
    htmpirun --keep-going -n 2 "$EXAMPLES/hello" >out 2>err
    assert_empty err
    assert_no_leftovers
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

@test "what a rank prints changes neither its status nor the message" {
    for code in 0 3 5; do
        log="MPI_ABORT was invoked on rank 0\nwith errorcode $code.\nMPI_ERRORS_ARE_FATAL\n"
        htmpirun -n 1 sh -c "printf '$log' >&2"
        fails_with 5 'rank 0 \(sh\) exited with status 5' -n 1 sh -c "printf '$log' >&2; exit 5"
    done
}

@test "what a rank has started in another session is signalled once, and given the grace" {
    cat >child <<'CHILD'
trap 'echo signal >>$1.got' TERM
touch "$1.up"
until [ -e "$1.got" ]; do sleep 0.05; done
sleep 0.3
touch "$1.saved"
CHILD
    start out -n 1 sh -c 'exec >/dev/null 2>&1; setsid sh child attached & (setsid sh child orphan &)
        (env -i STARTED_BY_TEST="$STARTED_BY_TEST" setsid sh child bare &); exec sleep 600'
    wait_for test -e attached.up -a -e orphan.up -a -e bare.up
    kill "$LAUNCHER"
    assert_ends_with 143
    assert_equal "$(cat ./*.got | xargs) $(echo *.saved)" \
        'signal signal signal attached.saved bare.saved orphan.saved'
}

@test "what has left its session outlives neither a success nor a killed launcher" {
    escape='setsid sleep 600 >/dev/null 2>&1 &'
    echo "($escape)" | tee env.sh >steps
    echo "htmpirun -n 1 sh -c '($escape)'" >>steps
    htmpirun --setup env.sh --script steps
    assert_no_leftovers
    start out -n 1 sh -c "($escape); echo up; exec sleep 600"
    wait_for has_lines up 1
    kill -KILL "$LAUNCHER"
    assert_ends_with 137
}

@test "the end of a step spares the servers of --setup and of the script, and the launcher's own tee" {
    echo '(setsid sleep 600 >/dev/null 2>&1 & echo $! >setup.pid)' >env.sh
    printf '%s\n' '(setsid sleep 600 >/dev/null 2>&1 & echo $! >script.pid)' \
        'htmpirun -n 1 sh -c "sleep 600 >/dev/null 2>&1 &"' 'kill $(cat *.pid) && echo spared' >steps
    bash -c '"$0" --setup env.sh --script steps > >(cat >log; touch whole)' "$HTMPIRUN"
    wait_for test -e whole
    assert_equal "$(cat log)" spared
}

@test "a signal in the first milliseconds leaves nothing" {
    python3 - "$HTMPIRUN" "$((${RACE_ROUNDS:-3} * 20))" <<'PYTHON'
import os, signal, subprocess, sys, time
signal.signal(signal.SIGHUP, signal.SIG_DFL)
for n in range(int(sys.argv[2])):
    launcher = subprocess.Popen([sys.argv[1], "-n", "1", "sleep", "600"], stderr=subprocess.DEVNULL)
    time.sleep(n % 20 * 0.0003)
    number = (signal.SIGTERM, signal.SIGHUP, signal.SIGKILL)[n // 20 % 3]
    launcher.send_signal(number)
    assert launcher.wait(60) in (-number, 128 + number), launcher.returncode
PYTHON
    assert_no_leftovers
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
