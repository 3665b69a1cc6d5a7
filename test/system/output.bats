#!/usr/bin/env bats
# The ranks' output on this machine alone. A reader that sleeps is late by more than any of the
# launcher's short timers; LATE_SECONDS makes it later.
# shellcheck disable=SC2016 # the dollars of the ranks' shells

load helpers

late() {
    sleep "${LATE_SECONDS:-2.5}"
    cat
}

@test "lines of different ranks are not mixed, and a slow reader loses nothing" {
    for options in '' '--mpirun-arg --oversubscribe' --no-pty; do
        # shellcheck disable=SC2086 # several words, or none
        htmpirun $options -n 4 sh -c 'yes "$HTMPI_RANK abcdefghijklmnopqrstuvwxyz" | head -n 50000' |
            late | sort | uniq -c >out
        assert_equal "$(awk '{print $1}' out | xargs)" '50000 50000 50000 50000'
    done
}

@test "a rank that fails loses none of its output, whatever is passed to mpirun" {
    for ((round = 0; round < ${RACE_ROUNDS:-3}; round++)); do
        fails_with 3 'rank 0 ' -n 1 --mpirun-arg --oversubscribe sh -c 'seq 100000; echo LAST >&2; exit 3'
        cmp out <(seq 100000)
        assert_equal "$(head -n 1 err)" LAST
    done
}

@test "a rank's tee is waited for as long as the reader is, after a success and after a failure" {
    for status in 0 3; do
        rm -f ended.*
        htmpirun -n 8 --grace 1 bash -c 'exec > >(tee log.$HTMPI_RANK); seq 12000; touch ended.$HTMPI_RANK
            ((HTMPI_RANK)) || { until (($(ls ended.* | wc -l) == 8)); do sleep 0.05; done; sleep 0.3; exit $0; }' \
            "$status" 2>err | late >out
        assert_equal "${PIPESTATUS[0]} $(wc -l <out) $(cat log.* | wc -l)" "$status 96000 96000"
        assert_lacks err killed
    done
}

@test "a filter that takes its time is waited for, also one that holds no stream of the launcher's" {
    htmpirun -n 1 bash -c 'exec 2>/dev/null; exec > >(exec >log; sleep 1.5; cat); echo whole'
    assert_equal "$(cat log)" whole
}

@test "a filter behind a named pipe, and one that --setup has started, are waited for" {
    htmpirun -n 1 sh -c 'mkfifo pipe; (sleep 1.5; cat) <pipe >log 2>&1 & echo whole >pipe'
    assert_equal "$(cat log)" whole
    echo 'exec > >(sleep 1.5; cat >setup.log); echo all' >setup
    htmpirun -n 1 --setup setup true
    assert_equal "$(cat setup.log)" all
}

@test "a script's tee is waited for too" {
    printf '%s\n' 'exec > >(tee log)' 'seq 20000' >steps
    htmpirun --script steps | late >out
    cmp out <(seq 20000)
    cmp log out
}

@test "the grace of a stopped rank does not run while it waits for the reader" {
    htmpirun -n 2 --grace 1 bash -c 'if ((HTMPI_RANK)); then until [[ -e up ]]; do sleep 0.05; done; exit 3; fi
        trap "seq 100000; exit" TERM; touch up; while :; do sleep 0.05; done' 2>err | late >out
    cmp out <(seq 100000)
}

@test "what a rank leaves printing for ever does not hold the job" {
    htmpirun -n 1 sh -c 'yes &' >/dev/null 2>err
    assert_has err 'killed what a rank had left running'
    assert_no_leftovers
}

@test "nor does it behind a slow reader, whether a rank or the script has left it" {
    echo 'yes &' >steps
    for command in 'sh steps' '--script steps'; do
        # shellcheck disable=SC2086 # two words
        htmpirun -n 1 $command 2>err |
            python3 -c 'import os, time; [time.sleep(0.01) for _ in iter(lambda: os.read(0, 65536), b"")]'
        assert_equal "${PIPESTATUS[0]}" 0
        assert_has err 'killed what a rank had left running|what it left running was ended: yes'
    done
}

@test "binary output passes unchanged, on either stream" {
    head -c 300000 /dev/urandom >data
    htmpirun -n 1 sh -c 'cat data; cat data >&2' >out 2>err
    cmp data out
    cmp data err
}

@test "a prompt without a newline is shown while the rank waits" {
    mkfifo answer
    htmpirun -n 1 --label sh -c 'printf "name? "; read -r name <answer; echo "$name"' >out 3>&- &
    wait_for grep 'name? ' out
    echo me >answer
    wait $!
    assert_equal "$(cat out)" '0: name? me'
}

@test "--label begins every line with its rank, also after another rank's unfinished line" {
    htmpirun -n 2 --label sh -c 'echo one; echo; echo two >&2; printf three' >out 2>err
    assert_equal "$(sort out | paste -sd,)" '0: ,0: one,0: three,1: ,1: one,1: three'
    assert_equal "$(sort err | paste -sd,)" '0: two,1: two'
}

@test "a rank's standard output is a terminal, but with --no-pty a pipe" {
    htmpirun -n 1 sh -c 'test -t 1 && echo terminal' >out
    htmpirun -n 1 --no-pty sh -c 'test -p /dev/stdout && echo pipe' >>out
    assert_equal "$(xargs <out)" 'terminal pipe'
}

@test "--rank-output gives each rank a file with both of its streams, even a silent rank" {
    echo stale >"all%"
    htmpirun -n 3 --rank-output 'logs/%h/%n.%r.%s' sh -c \
        '[ $HTMPI_RANK = 2 ] || { echo out $HTMPI_RANK; echo err >&2; }' >out 2>err
    assert_empty out err "logs/$(hostname)/0.2.0"
    assert_equal "$(sort "logs/$(hostname)/0.1.0" | xargs)" 'err out 1'
    htmpirun -n 2 --label --rank-output all%% echo hello
    assert_equal "$(sort all% | xargs)" '0: hello 1: hello'
}

@test "steps write their files where they are called, and one that reuses a name appends" {
    mkdir sub
    printf '%s\n' 'htmpirun echo first' 'htmpirun echo second' 'cd sub' \
        'htmpirun --rank-output step%s echo third' >steps
    htmpirun -n 1 --rank-output rank%r --script steps
    assert_equal "$(xargs <rank0), $(cat sub/step2)" 'first second, third'
}

@test "a rank's file that cannot be written fails the job, if possible before any rank starts" {
    touch file
    fails_with 125 'cannot write the ranks. output to /dev/full: No space' --rank-output /dev/full echo x
    run -125 htmpirun --rank-output file/%r touch ran
    [[ $output == *'output to file/0: Not a directory'* && ! -e ran ]]
}

@test "a rank's file is one file under any of its names, and a stream is refused" {
    echo stale >real
    ln -s real link
    printf '%s\n' 'htmpirun --rank-output real echo first' 'htmpirun --rank-output ./link echo second' >steps
    htmpirun -n 1 --script steps
    assert_equal "$(xargs <real)" 'first second'
    mkfifo pipe
    for name in pipe /dev/stdout /dev/fd/2; do
        run -125 htmpirun -n 1 --rank-output $name true
        [[ $output == *"$name: it is a stream, not a file"* ]]
    done
    htmpirun -n 1 --rank-output /dev/null echo gone >out
    assert_empty out
}
