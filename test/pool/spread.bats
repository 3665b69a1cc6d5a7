#!/usr/bin/env bats
# What crosses the network for a job's files, with a stand-in for HTCondor.
# shellcheck disable=SC2016 # the dollars of the scripts

load helpers
load by_hand

setup_file() {
    pool_boot h1 h2 h3
    ! can_have_pool || pool network data0 10.88.0 h1 h2 h3
}

SIZE=20000000

firewall() { # HOST RULE
    on "$1" nft "add table inet test; add chain inet test in { type filter hook input priority 0; };" \
        "add rule inet test in tcp flags == syn $2 drop"
    defer on "$1" nft flush ruleset
}

@test "files go by --network and the job's own port, and hosts need not reach each other" {
    firewall h1 'ip saddr 10.88.0.0/24 tcp dport != 21000-21010'
    firewall h2 ''
    firewall h3 ''
    echo "head -c $SIZE /dev/urandom >big; md5sum big >sum; htmpirun md5sum -c sum" >"$SHARED/steps"
    start_chirp
    defer stop_chirp
    for way in live copy; do
        own_folders h1 h2 h3
        before=$(bytes_of h1 tx data0)
        start_nodes 'h1 h2 h3' --files $way --mpi none --network data0 --port-range 21000-21010 --script /shared/steps
        await_nodes
        assert_equal "${STATUSES[0]} $(grep -c 'big: OK' out.0) $((($(bytes_of h1 tx data0) - before) / SIZE))" '0 3 2'
    done
}

@test "an input is read from the node's own copy, until node 0's is changed" {
    own_folders h1 h2
    pool user h1 sh -ec "cd /work; mkdir data; head -c $SIZE /dev/urandom >data/big; md5sum data/big >sum"
    on h1 tar -c -C /work . | pool user h2 tar -x -C /work
    cat >"$SHARED/steps" <<'STEPS'
sent() { awk '$1 == "eth0:" {print $10}' /proc/net/dev; }
check() { before=$(sent); htmpirun --nodes 1 md5sum -c sum; echo $((($(sent) - before) / 1000000)); }
check
echo changed | dd of=data/big bs=1 seek=10000000 conv=notrunc status=none; md5sum data/big >sum
check
STEPS
    start_chirp
    defer stop_chirp
    start_nodes 'h1 h2' --files live --mpi none --network eth0 --script /shared/steps
    await_nodes
    assert_equal "$(xargs <out.0)" 'data/big: OK 0 data/big: OK 20'
}

@test "where sandboxes have one path, what the launcher makes in a node's stays there" {
    own_folders h1 h2
    start_chirp
    defer stop_chirp
    # shellcheck disable=SC2034 # start_nodes reads it
    NODE_ENV=(_CONDOR_SCRATCH_DIR=/work _CONDOR_JOB_IWD=/work)
    start_nodes 'h1 h2' --files live --mpi none sh -c '[ $HTMPI_NODE = 0 ] || stat -f -c %T . "$HOME"'
    await_nodes
    assert_equal "${STATUSES[*]} $(wc -l <out.0) $(grep -c fuse out.0)" '0 0 2 1'
    prints_nothing on h2 ls -A /work
}

@test "a copy enters a host once, however many nodes it has" {
    own_folders h1 h2
    on h1 install -d -o user /work/0
    on h2 install -d -o user /work/{1..3}
    echo "head -c $SIZE /dev/urandom >big; md5sum big >sum; htmpirun md5sum -c sum" >"$SHARED/steps"
    before=$(bytes_of h2 rx)
    start_chirp
    defer stop_chirp
    NODE_FOLDER=/work/NODE start_nodes 'h1 h2 h2 h2' --files copy --mpi none --network eth0 --script /shared/steps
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
    start_nodes 'h1 h2' --files copy --mpi none --network eth0 --script /shared/steps
    await_nodes
    assert_has out.0 '^htmpirun: spreading files: [0-9]+ MB so far'
}
