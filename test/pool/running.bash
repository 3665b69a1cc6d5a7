# For pool tests that act on a job while it runs, or that expect it to fail.

has_lines() { # PATTERN COUNT FILE
    (($(grep -c -- "$1" "$3") >= $2))
}

# What the job has written so far. Unless a test names the hosts, node 0 may be on any of them.
live_output() {
    local host
    for host in $(hosts); do
        [[ $host == ap ]] || on "$host" sh -c 'cat /var/lib/condor/execute/dir_*/_condor_stdout' || true
    done
}

has_printed() { # PATTERN COUNT
    has_lines "$1" "$2" <(live_output)
}

# Runs test/programs/misbehave.c, with rank 1 as the culprit and node 0 on ep1, until two ranks wait.
start_waiting_job() { # DEED OPTIONS LINE...
    program misbehave
    submit "arguments = $2 misbehave 1 $1" "${@:3}"
    wait_for has_printed waits 2
}

# A host has its own process ids, so this finds only the test's job.
signal_on() { # HOST SIGNAL NAME
    local pid
    pid=$(on "$1" pgrep --oldest --uid user --exact "$3") && on "$1" kill "-$2" "$pid"
}

# The event log has the message in pieces, each an event.
logged_messages() {
    sed -n 's/^008 ([^)]*) [^ ]* [^ ]* //p' log | xargs -d '\n' echo
}

assert_failure() { # STATUS PATTERN
    assert_exit "$1" || return
    assert_equal "$(cat err.* | grep -ac '^htmpirun: ')" 1 || return
    assert_has <(tr -d '\0' <err.0) "^htmpirun: $2" || return
    assert_has <(logged_messages) "htmpirun: ${2%%.\**}" || return
    assert_no_leftovers
}
