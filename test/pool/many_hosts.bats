#!/usr/bin/env bats
# More hosts than mpirun starts by default, with a stand-in for HTCondor.

load helpers
load by_hand

setup_file() {
    pool_boot h{1..130}
}

many_hosts() {
    use_mpi "$1"
    program hello
    cp hello "$SHARED"
    start_chirp
    defer stop_chirp
    PATIENCE=300 start_nodes "$(echo h{1..130})" hello
    await_nodes
    assert_equal "$(printf '%s\n' "${STATUSES[@]}" | sort -u)" 0
    assert_equal "$(grep -o 'of 130 on h[0-9]*' out.0 | sort -u | wc -l)" 130
}

@test "130 hosts run under Open MPI 5" {
    many_hosts ompi5
}

@test "130 hosts run under Open MPI 4.1" {
    many_hosts ompi4
}
