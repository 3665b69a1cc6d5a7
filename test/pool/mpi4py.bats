#!/usr/bin/env bats
# Debian's mpi4py, on its Open MPI 5. The heavier applications are in test/apps.

load helpers

setup_file() {
    pool_up
    pool_install
}

counts_primes() { # LAUNCH
    pool_config all "TEST_LAUNCH = HTMPI_LAUNCH=$1"
    run_application mpi4py ep1 ep1 ep2
    assert_has out.0 '^6 ranks found 9592 primes below 100000, with the sum 454396537$'
    assert_equal "$(cat out.0)" "$(plain_mpirun -n 6 python3 primes.py 100000)"
    assert_no_leftovers
}

@test "mpi4py gives the same result as under plain mpirun, across slots and hosts" {
    counts_primes mpirun
}

@test "mpi4py gives that result under a direct launch too" {
    counts_primes direct
}
