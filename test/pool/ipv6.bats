#!/usr/bin/env bats
# A pool whose hosts have no IPv4 address.

load helpers

setup_file() {
    pool_up --ipv6 ep1 ep2
}

runs_over_ipv6() {
    use_mpi "$1"
    program exchange
    run_job 'arguments = exchange' "$(nodes_on ep1 ep2 ep1)"
    assert_exit 0
    assert_ranks '.[0].size == 3'
}

@test "a job runs over IPv6 under Open MPI 5" {
    runs_over_ipv6 ompi5
}

@test "a job runs over IPv6 under MPICH, which Hydra cannot start there" {
    runs_over_ipv6 mpich
}

@test "a job runs over IPv6 under Open MPI 5, started directly" {
    use_mpi ompi5
    run_job 'arguments = --launch direct probe' "$(nodes_on ep1 ep2 ep1)"
    assert_exit 0
    assert_ranks 'length == 3 and all(.size == 3)'
}

@test "an MPI that was built without IPv6, as conda-forge's 4.1 is, fails the job at once" {
    use_mpi ompi4
    run_job 'arguments = probe' "$(nodes_on ep1 ep2)"
    assert_exit 125
    assert_has err.0 'No network interfaces'
}
