#!/usr/bin/env bats
# More hosts than mpirun starts by default, and than the head of a direct launch serves itself, with a stand-in for HTCondor.

load helpers
load by_hand

setup_file() {
    pool_boot h{1..130}
}

many_hosts() { # MPI COUNT OPTION...
    use_mpi "$1"
    program hello
    cp hello "$SHARED"
    start_chirp
    defer stop_chirp
    PATIENCE=300 start_nodes "$(seq -s ' ' -f h%g "$2")" "${@:3}" hello
    await_nodes
    assert_equal "$(printf '%s\n' "${STATUSES[@]}" | sort -u)" 0
    assert_equal "$(grep -o "of $2 on h[0-9]*" out.0 | sort -u | wc -l)" "$2"
}

@test "130 hosts run under Open MPI 5" {
    many_hosts ompi5 130
}

@test "130 hosts run under Open MPI 4.1" {
    many_hosts ompi4 130
}

@test "130 hosts run directly under Open MPI 4.1" {
    many_hosts ompi4 130 --launch direct
}

@test "40 hosts run directly under MPICH" {
    many_hosts mpich 40
}

# h2 leads the first branch, and h3 is below it. This program sends no message between ranks.
@test "a host that cannot call its parent in the tree goes through the head" {
    on h2 nft 'add table inet test; add chain inet test in { type filter hook input priority 0; };' \
        'add rule inet test in iifname eth0 tcp flags == syn counter drop'
    defer on h2 nft flush ruleset
    many_hosts ompi5 40 --launch direct
    assert_has <(on h2 nft list ruleset) 'counter packets [1-9]'
}
