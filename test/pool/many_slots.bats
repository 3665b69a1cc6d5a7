#!/usr/bin/env bats
# A job of many small slots.

load helpers

setup_file() {
    pool_boot ep1 ep2
    pool_config execute 'NUM_CPUS = 35'
    pool_config access 'UNUSED_CLAIM_TIMEOUT = 600'
    pool_start
}

seventy_slots() {
    use_mpi "$1"
    PATIENCE=300 run_job 'arguments = probe' 'machine_count = 70' "$WAIT_FOR_ALL"
    assert_exit 0
    assert_ranks 'map(.rank) == [range(70)] and (map([.host, .env._CONDOR_MACHINE_AD]) | unique | length) == 70'
    assert_ranks 'all(.shared_size == 35)'
}

@test "seventy one-CPU slots run seventy ranks under Open MPI 5" {
    seventy_slots ompi5
}

@test "seventy one-CPU slots run seventy ranks under Open MPI 4.1" {
    seventy_slots ompi4
}
