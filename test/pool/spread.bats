#!/usr/bin/env bats
# How a script's files reach several hosts, with a stand-in for HTCondor.
# shellcheck disable=SC2016 # the dollars of the scripts

load helpers
load by_hand

setup_file() {
    pool_boot h{1..7}
    ! can_have_pool || pool network data0 10.88.0 h{1..7}
}

SIZE=20000000

# Leaves in `copies` how many each host has sent and received on the interface.
spread() { # INTERFACE OPTION...
    local host
    local -A sent received
    echo "head -c $SIZE /dev/urandom >big; md5sum big >sum; htmpirun md5sum -c sum" >"$SHARED/steps"
    own_folders h{1..7}
    for host in h{1..7}; do
        sent[$host]=$(bytes_of "$host" tx "$1") received[$host]=$(bytes_of "$host" rx "$1")
    done
    start_chirp
    defer stop_chirp
    start_nodes "$(echo h{1..7})" --mpi none --network "$@" --script /shared/steps
    await_nodes
    assert_equal "${STATUSES[0]} $(grep -c 'big: OK' out.0)" '0 7'
    for host in h{1..7}; do
        echo "$((($(bytes_of "$host" tx "$1") - ${sent[$host]}) / SIZE))" \
            "$((($(bytes_of "$host" rx "$1") - ${received[$host]}) / SIZE))"
    done >copies
}

firewall() { # RULE
    local host
    for host in h{2..7}; do
        on "$host" nft "add table inet test; add chain inet test in { type filter hook input priority 0; };" \
            "add rule inet test in tcp flags == syn $1 drop"
        defer on "$host" nft flush ruleset
    done
}

@test "the head sends two copies, each host gets one, and links obey --network and --port-range" {
    firewall 'tcp dport != 21000-21010'
    spread data0 --port-range 21000-21010
    assert_equal "$(head -n 1 copies), $(sed 1d copies | cut -d' ' -f2 | xargs)" '2 0, 1 1 1 1 1 1'
}

@test "where hosts cannot reach each other, the head sends all copies" {
    firewall ''
    spread eth0
    assert_equal "$(xargs <copies)" '6 0 0 1 0 1 0 1 0 1 0 1 0 1'
}

@test "a file enters a host once, however many nodes it has" {
    own_folders h1 h2
    on h1 install -d -o user /work/0
    on h2 install -d -o user /work/{1..3}
    echo "head -c $SIZE /dev/urandom >big; md5sum big >sum; htmpirun md5sum -c sum" >"$SHARED/steps"
    before=$(bytes_of h2 rx)
    start_chirp
    defer stop_chirp
    NODE_FOLDER=/work/NODE start_nodes 'h1 h2 h2 h2' --mpi none --network eth0 --script /shared/steps
    await_nodes
    assert_equal "$(grep -c 'big: OK' out.0) $((($(bytes_of h2 rx) - before) / SIZE))" '4 1'
}

@test "a slow move shows its progress on a terminal" {
    own_folders h1 h2
    on h1 tc qdisc add dev eth0 root tbf rate 32mbit burst 64kb latency 100ms
    defer on h1 tc qdisc del dev eth0 root
    echo "head -c $SIZE /dev/zero >big; htmpirun true" >"$SHARED/steps"
    printf '%s\n' '#!/bin/sh' 'exec script -qec "/usr/bin/htmpirun $*" /dev/null' >"$SHARED/htmpirun"
    chmod +x "$SHARED/htmpirun"
    start_chirp
    defer stop_chirp
    # shellcheck disable=SC2034 # for start_nodes
    NODE_ENV=(PATH=/shared:/usr/bin)
    start_nodes 'h1 h2' --mpi none --network eth0 --script /shared/steps
    await_nodes
    assert_has out.0 '^htmpirun: spreading files: 0 of 1 node done, [0-9]+ MB from node 0'
}
