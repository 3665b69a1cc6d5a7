#!/usr/bin/env bats
# The live directory, as a rank on h2 sees node 0's on h1. Beside it are h2's own folder, sshfs
# between the same two hosts, and a bare TCP stream. Each is timed on the plain link, and with
# 0.2 ms added to every round trip.
# shellcheck disable=SC2016 # the dollars of the scripts

load ../pool/helpers
load ../pool/by_hand
load samples

MEGABYTES=500
SMALL_FILES=50000

setup_file() {
    "$TOP/test/rig/root" bench >/dev/null
    pool_boot h{1..40}
    install "$BUILD"/test/bench/{file_work,delay_line} "$SHARED"
    pool user ap ssh-keygen -q -t ed25519 -N '' -f /shared/key
    pool user h1 /usr/sbin/sshd -f /dev/null -p 2222 -h /shared/key -oAuthorizedKeysFile=/shared/key.pub \
        -oStrictModes=no -oPidFile=none '-oSubsystem=sftp internal-sftp' 3>&-
}

setup() {
    pool_setup
    start_chirp
    defer stop_chirp
    own_folders h1 h2
    # shellcheck disable=SC2034 # start_nodes reads it
    NODE_ENV=(_CONDOR_SCRATCH_DIR=/work _CONDOR_JOB_IWD=/work)
}

# As HTCondor would deliver them.
make_inputs() { # COMMANDS
    pool user h1 sh -ec "cd /work; $1"
    on h1 tar -c -C /work . | pool user h2 tar -x -C /work
}

# Runs FUNCTION so many times on each kind of link, which $LINK names.
on_both_links() { # FUNCTION [COUNT]
    for LINK in '' ', with delay'; do
        [[ -z $LINK ]] || delay_link
        for ((round = 0; round < ${2:-$BENCH_REPEATS}; round++)); do
            "$1"
        done
    done
}

delay_link() {
    on h2 sh -c 'echo $$ >/tmp/delay; exec chrt -f 1 /shared/delay_line 200' 3>&- &
    wait_for on h2 grep -q . /proc/net/netfilter/nfnetlink_queue
    on h2 iptables -A OUTPUT -o eth0 -j NFQUEUE
    defer on h2 sh -c 'iptables -F OUTPUT; kill "$(cat /tmp/delay)"'
}

# Each prints what the commands do.
locally() {
    pool user h2 sh -ec "cd /work; $1"
}

by_sshfs() { # COMMANDS [OPTIONS]
    pool user h2 sh -ec "mkdir -p /tmp/far; sshfs -p 2222 -o ssh_command=/opt/ssh/ssh,IdentityFile=/shared/key \
        -o StrictHostKeyChecking=no,UserKnownHostsFile=/dev/null,LogLevel=ERROR ${2:-} h1:/work /tmp/far
        trap 'cd /; fusermount3 -u /tmp/far' EXIT; cd /tmp/far; $1" 3>&-
}

by_job() { # HOSTS COMMANDS [OPTION...]
    PATIENCE=1800 start_nodes "$1" --files live --mpi none --bind none "${@:3}" sh -ec "$2"
    await_nodes
    assert_equal "${STATUSES[0]}" 0
    cat out.0
}

live() { # COMMANDS [OPTION...]
    by_job 'h1 h2' "[ \$HTMPI_NODE = 1 ] || exit 0; $1" "${@:2}"
}

@test "the start" {
    make_inputs "mkdir data; head -c $((SMALL_FILES * 100)) /dev/zero | split -b 100 -a 5 - data/"
    install -m 755 /dev/stdin "$SHARED/stamp" <<<$'#!/bin/bash\necho "began $EPOCHREALTIME"; exec "$@"'
    start() {
        for way in off live; do
            NODE_WRAPPER=/shared/stamp start_nodes 'h1 h2' --files $way --mpi none bash -c 'echo "ran $EPOCHREALTIME"'
            await_nodes
            sample "the last node's start until all ranks run$LINK, ms" "--files $way" \
                "$(milliseconds "$(figure began out.[01])" "$(figure ran out.0)")"
        done
    }
    on_both_links start $((5 * BENCH_REPEATS))
}

@test "a large input" {
    make_inputs "head -c $((MEGABYTES + 1))MB /dev/urandom >big"
    large() {
        local read="/shared/file_work read big $MEGABYTES" before first again
        sample "reading a large input$LINK, MB/s" local "$(locally "$read")"
        sample "reading a large input$LINK, MB/s" sshfs "$(by_sshfs "$read")"
        before=$(bytes_of h1 tx)
        live "$read; $read" >rates
        read -r -d '' first again <rates || true
        sample "reading a large input$LINK, MB/s" live "$first"
        sample "reading a large input$LINK, MB/s" 'live, again' "$again"
        sample 'what node 0 sends in that job, kB' live $((($(bytes_of h1 tx) - before) / 1000))
    }
    on_both_links large
}

@test "small inputs" {
    make_inputs "mkdir data; head -c $((SMALL_FILES * 4000)) /dev/urandom | split -b 4000 -a 5 - data/"
    small() {
        local epoch='/shared/file_work epoch data' measure="an epoch over $SMALL_FILES inputs of 4 kB$LINK, ms"
        sample "$measure" sshfs "$(by_sshfs "$epoch")"
        sample "$measure" local "$(locally "$epoch")"
        sample "$measure" live "$(live "$epoch")"
    }
    on_both_links small $(((BENCH_REPEATS + 2) / 3))
}

# Prints MB/s. Python takes the bytes, in pieces as large as the others'.
bare_stream() {
    on h1 python3 -c 'import socket
peer, block = socket.create_server(("", 5000)).accept()[0], bytearray(1 << 20)
while peer.recv_into(block): pass' 3>&- &
    wait_for on h1 sh -c 'ss -ltn | grep :5000'
    on h2 bash -c "/shared/file_work write - $MEGABYTES </dev/tcp/h1/5000"
    wait $!
}

@test "streams" {
    streams() {
        local write="/shared/file_work write big $MEGABYTES" read="/shared/file_work read big $MEGABYTES"
        sample "writing$LINK, MB/s" sshfs "$(by_sshfs "$write")"
        sample "reading$LINK, MB/s" sshfs "$(by_sshfs "$read")"
        on h1 rm /work/big
        sample "writing$LINK, MB/s" live "$(live "$write")"
        sample "reading$LINK, MB/s" live "$(live "$read")"
        bare_stream >rate
        sample "writing$LINK, MB/s" 'bare TCP' "$(cat rate)"
        sample "writing$LINK, MB/s" local "$(locally "$write")"
        sample "reading$LINK, MB/s" local "$(locally "$read; rm big")"
        on h1 rm /work/big
    }
    on_both_links streams
}

@test "small files" {
    churn() {
        local churn='/shared/file_work churn 2000' measure="making and removing a small file$LINK, us"
        sample "$measure" 'sshfs without caches' \
            "$(by_sshfs "$churn" '-o dir_cache=no,direct_io,sshfs_sync,attr_timeout=0,entry_timeout=0')"
        sample "$measure" live "$(live "$churn")"
        sample "$measure" local "$(locally "$churn")"
    }
    on_both_links churn
}

@test "an environment that --setup unpacks" {
    make_inputs 'tar -c -f env.tar -C /opt ompi4-python'
    echo 'rm -rf ompi4-python; tar -x -f env.tar' >"$SHARED/setup"
    cat >"$SHARED/import" <<'SCRIPT'
for option in -I -I -s; do # the first writes .pyc files; the last has the working directory in sys.path
    ompi4-python/bin/python $option -c 'import time; t = time.time()
import asyncio, unittest, decimal, json, sqlite3, email.parser, http.server; print(1e3 * (time.time() - t))'
done | tail -n 2
SCRIPT
    python() {
        local measure="importing Python modules$LINK, ms"
        sample "$measure" local "$(locally '. /shared/setup; . /shared/import; rm -r ompi4-python' | sed -n 1p)"
        live '. /shared/import' --setup /shared/setup >spans
        sample "$measure" live "$(sed -n 1p spans)"
        sample "$measure" 'live, in sys.path' "$(sed -n 2p spans)"
        on h1 rm -r /work/ompi4-python
        on h2 rm -r /work/ompi4-python
    }
    on_both_links python
}

# The sums over the launcher and its services.
watch_node_0() { # PROCESS
    while kill -0 "$1" 2>/dev/null; do
        on h1 sh -c 'for p in $(pgrep -x htmpirun); do sed -n "s/^Pss: *\([0-9]*\).*/\1/p" /proc/$p/smaps_rollup; ls /proc/$p/fd | wc -l; done | xargs' |
            awk '{for (i = 1; i < NF; i += 2) {kb += $i; fds += $(i + 1)} print "kB", kb + 0; print "fds", fds + 0}'
        sleep 0.5
    done 2>/dev/null >node0
    wait "$1"
}

@test "node 0 under load" {
    mapfile -t hosts < <(seq -f h%.0f 40)
    own_folders "${hosts[@]}"
    by_job "${hosts[*]}" '/shared/file_work write big.$HTMPI_NODE 50' >/dev/null 3>&- &
    watch_node_0 $!
    sample 'node 0 with 40 hosts writing' 'MB resident' $(($(figure kB node0) / 1000))
    sample 'node 0 with 40 hosts writing' descriptors "$(figure fds node0)"
    own_folders h1 h2
    pool user h1 sh -c 'cd /work; for i in $(seq 100); do mkdir $i; (cd $i; seq 10000 | xargs touch); done'
    live 'find [0-9]* -type f -empty | wc -l' >count 3>&- &
    watch_node_0 $!
    assert_equal "$(cat count)" 1000000
    sample 'node 0 with a million files listed' 'MB resident' $(($(figure kB node0) / 1000))
    sample 'node 0 with a million files listed' descriptors "$(figure fds node0)"
}
