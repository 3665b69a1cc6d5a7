#!/usr/bin/env bats
# More hosts than mpirun starts by default, with a stand-in for HTCondor.

load ../pool/helpers
load ../pool/by_hand

setup_file() {
    pool_boot h{1..130}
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
