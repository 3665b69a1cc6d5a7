#!/usr/bin/env bats
# A job obeys signals at every stage, and ends when one of its processes stands still.
# shellcheck disable=SC2016,SC2030,SC2031 # the dollars of the ranks' shells; each test has its own $LAUNCHER

load helpers

# What a starter would set for node NUMBER of two. test/support/chirp_server.py stands in for HTCondor.
start_node() { # NUMBER ARGUMENT...
    _CONDOR_PROCNO=$1 _CONDOR_NPROCS=2 _CONDOR_REMOTE_SPOOL_DIR=/spool _CONDOR_CHIRP_CONFIG=$PWD/chirp \
        _CONDOR_SCRATCH_DIR=$PWD _CONDOR_JOB_AD=$PWD/ad _CONDOR_MACHINE_AD=$PWD/ad start out "${@:2}"
}

start_chirp() { # MOOD
    rm -f chirp stalled
    printf '%s = 1\n' Cpus RequestCpus >ad
    env -u STARTED_BY_TEST python3 "$TOP/test/support/chirp_server.py" 127.0.0.1 chirp "$1" >/dev/null 3>&- &
    defer kill $!
    wait_for test -s chirp
}

# A folder for --mpi-prefix whose mpirun runs the real one, and then does not exit.
make_lingering_mpi() {
    local name
    mkdir -p mpi/bin
    for name in orted prted ompi_info; do
        ! type -P $name >/dev/null || ln -s "$(type -P $name)" mpi/bin/$name
    done
    printf '#!/bin/sh\n%s "$@"\ncase "$*" in *htmpirun-rank*) touch %s/lingers; exec sleep 600 ;; esac\n' \
        "$(type -P mpirun)" "$PWD" >mpi/bin/mpirun
    chmod +x mpi/bin/mpirun
}

start_two_nodes() { # [SECOND_HOST OPTION...]
    printf "%s 22 me $PWD\n" '0 localhost' "1 ${1:-localhost}" >contact
    start out "${@:2}" --contact-file contact --cpus 1 --peer-timeout 2 --grace 1 sh -c \
        'echo $PPID >rank.$HTMPI_RANK; until [ -e go ]; do sleep 0.1; done; echo done'
    wait_for test -s rank.0 -a -s rank.1
}

process_called() { # REGEX
    ps -o pid=,comm= -p "$(processes_of_test | paste -sd,)" | awk -v name="^($1)" '$2 ~ name {print $1}'
}

@test "a signal is obeyed while Chirp says to try again, or says nothing" {
    for mood in busy silent; do
        for number in 0 1; do
            start_chirp $mood
            start_node $number true
            wait_for test -e stalled
            kill "$LAUNCHER"
            PATIENCE=20 assert_ends_with 143
        done
    done
}

@test "a signal is obeyed while --check compiles" {
    printf '#!/bin/sh\ntouch %s/compiling; sleep 600\n' "$PWD" >compiler
    chmod +x compiler
    OMPI_CC=$PWD/compiler start out --check
    wait_for test -e compiling
    kill "$LAUNCHER"
    assert_ends_with 143
}

@test "a FIFO for --svg or --rankfile-out is written to, and one that nobody reads holds up no signal" {
    mkfifo picture
    start out --svg picture --rankfile-out /dev/fd/4 true 4>rankfile
    assert_has picture '</svg>'
    assert_ends_with 0
    assert_has rankfile '^rank 0='

    start out --rankfile-out picture --svg written true
    wait_for test -s written
    kill "$LAUNCHER"
    assert_ends_with 143
    run -125 htmpirun --svg picture --start-timeout 2 true
    [[ $output == *'--svg or --rankfile-out did not get written'* ]]
}

@test "an invitation of another version is refused at once" {
    start_chirp newer
    start_node 0 true
    head=$LAUNCHER
    start_node 1 true
    status=0
    wait_for eval "! kill -0 $LAUNCHER"
    wait "$LAUNCHER" || status=$?
    assert_equal "$status" 125
    assert_has err 'another version of htmpirun'
    LAUNCHER=$head
    assert_ends_with 125
}

@test "an mpirun that lingers is killed, also while standard error is full" {
    make_lingering_mpi
    mkfifo err
    exec 4<>err
    head -c 65536 /dev/zero >&4
    start out --mpi-prefix "$PWD/mpi" --launch mpirun -n 1 true
    wait_for test -e lingers
    wait_for eval '[[ -z $(process_called sleep) ]]'
    head -c 65536 <&4 >/dev/null
    assert_has <(timeout 60 head -n 1 <&4) 'mpirun did not exit and was killed'
    assert_ends_with 0
}

@test "a stopped node's launcher ends the job, is named, and exits too" {
    start_two_nodes
    kill -STOP "$(cat rank.1)"
    assert_ends_with 125
    assert_has err '^htmpirun: node 1 .*silent for longer than --peer-timeout'
}

@test "a stopped head ends the job, is named, and exits too" {
    start_two_nodes
    kill -STOP "$LAUNCHER"
    assert_ends_with 125
    assert_has err '^htmpirun: node 1 .*lost node 0, the head: it has been silent'
}

@test "a stopped mpirun ends the job, and is named" {
    start_two_nodes localhost --launch mpirun
    kill -STOP "$(process_called 'mpirun|prterun')"
    assert_ends_with 125
    assert_has err '^htmpirun: node 0 .*mpirun.* has been stopped for 2 s'
}

@test "a stopped daemon ends the job, and is named" {
    need "a host name of its own needs root" unshare --uts true
    printf '%s\n' '#!/bin/sh' 'exec unshare --uts sh -c "hostname $1; exec $2 $3"' >rsh
    chmod +x rsh
    start_two_nodes far --rsh ./rsh --launch mpirun
    kill -STOP "$(process_called 'orted|prted')"
    assert_ends_with 125
    assert_has err '^htmpirun: node 1 \(far\): .*(orted|prted) has been stopped for 2 s'
}

@test "a job survives a suspension of all its processes that is longer than --peer-timeout" {
    start_two_nodes
    mapfile -t pids < <(processes_of_test | grep -vx "$BASHPID")
    kill -STOP "${pids[@]}" 2>/dev/null || true
    sleep 6
    kill -CONT "${pids[@]}" 2>/dev/null || true
    sleep 3
    touch go
    assert_ends_with 0
    assert_equal "$(cat out)" $'done\ndone'
    assert_lacks err htmpirun
}

@test "a job runs on when the launcher's file is replaced" {
    cp "$HTMPIRUN" launcher
    printf "%s localhost 22 me $PWD\n" 0 1 >contact
    replace='rm launcher; echo "exit 9" >launcher; chmod +x launcher'
    printf '%s\n' "$replace" 'htmpirun echo ran' >steps
    timeout 60 ./launcher --contact-file contact --cpus 1 --script steps >out
    assert_equal "$(xargs <out)" 'ran ran'

    # Before the other nodes are started: it waits at its contact file, a FIFO.
    rm launcher && cp "$HTMPIRUN" launcher && mkfifo late
    timeout 60 ./launcher --contact-file late --cpus 1 echo ran >out 3>&- &
    { eval "$replace" && cat contact; } >late
    wait $!
    assert_equal "$(xargs <out)" 'ran ran'
}

@test "brief stops of the head, as under a debugger, do not keep it from pinging" {
    start_two_nodes
    for _ in {1..20}; do
        kill -STOP "$LAUNCHER"
        kill -CONT "$LAUNCHER"
        sleep 0.3
    done
    touch go
    assert_ends_with 0
}

@test "a terminal that stops reading for longer than --peer-timeout loses nothing, and can be written to by name" {
    printf "%s localhost 22 me $PWD\n" 0 1 >contact
    python3 - "$HTMPIRUN" --contact-file contact --cpus 1 --peer-timeout 2 --rankfile-out /dev/tty seq 100000 >out <<'PYTHON'
import contextlib, os, pty, signal, sys, time
signal.alarm(60)
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], sys.argv[1:])
seen = b""
while len(seen) < 20000:
    seen += os.read(terminal, 1000)
time.sleep(6)
with contextlib.suppress(OSError):
    while more := os.read(terminal, 65536):
        seen += more
print(os.waitpid(pid, 0)[1], seen.count(b"rank "), sum(line.isdigit() for line in seen.splitlines()))
PYTHON
    assert_equal "$(cat out)" '0 2 200000'
}

@test "a waiting step that is stopped lets later ones pass" {
    cat >steps <<'SCRIPT'
htmpirun sh -c 'touch first; until [ -e go ]; do sleep 0.05; done' &
until [ -e first ]; do sleep 0.05; done
htmpirun echo second & second=$!
sleep 1; kill -STOP $second; touch go
htmpirun echo third
kill -CONT $second; wait
SCRIPT
    htmpirun -n 1 --script steps >out
    assert_equal "$(xargs <out)" 'third second'
}

@test "a killed head leaves nothing of the nodes that it has started either" {
    start_two_nodes
    kill -KILL "$LAUNCHER"
    assert_ends_with 137
}
