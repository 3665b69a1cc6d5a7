#!/usr/bin/env bats
# The installed examples for sites: examples/site/execute.conf and examples/recipes. They are about
# scheduling, so this pool hands out and keeps claims as HTCondor does by default.

load helpers

EXAMPLES=/usr/share/doc/htmpirun/examples

setup_file() {
    pool_boot ep1 ep2 ep3
    pool_install
    pool_config all 'CONSUMPTION_POLICY = false' 'CLAIM_PARTITIONABLE_LEFTOVERS = true' \
        'UNUSED_CLAIM_TIMEOUT = 600' 'CLAIM_WORKLIFE = 1200' 'MPI_ACCESS_POINT = ap.pool.test'
    pool_config execute "include : $EXAMPLES/site/execute.conf" 'STARTD_CRON_JOBLIST =' \
        'NUM_CPUS = 6'
    pool_config ep1 'GPU_DISCOVERY_EXTRA = -extra -simulate:1,2'
    pool_config ep2 'GPU_DISCOVERY_EXTRA = -extra -simulate:1,2'
    pool_config ep3 'NUM_CPUS = 4' # the best fit for a small job, and it has no GPU
    pool_start
}

run_recipe() { # NAME [MACRO=VALUE...]
    cp probe a.out
    submit_file "$EXAMPLES/recipes/$1.sub" "${@:2}"
    wait_job
    assert_exit 0
    cp "mpi.$JOB.0.out" out.0
}

GRANTED='(.env._CONDOR_AssignedGPUs | startswith("GPU-"))'
SEES='(.env.CUDA_VISIBLE_DEVICES // "" | startswith("GPU-"))'

@test "a host token gives one node on each host, and the site's defaults reach the job" {
    run_recipe one-node-per-host
    assert_ranks 'group_by(.host) | map(length) == [2, 2, 2]'
    assert_ranks 'all(.env.HTMPI_START_TIMEOUT == "600")'
}

@test "a job that prefers to spread does so while there are hosts enough" {
    run_recipe spread
    assert_ranks 'group_by(.host) | map(length) == [1, 1, 1]'
}

@test "a job that prefers to spread still runs when there are too few hosts" {
    run_recipe spread nodes=5 patience=2
    assert_ranks 'length == 5'
}

@test "a scheduling group keeps all nodes on one host, where they share memory" {
    run_recipe one-host
    assert_ranks 'length == 6 and all(.shared_size == 6) and (map(.env._CONDOR_MACHINE_AD) | unique | length == 3)'
}

@test "whole machines get a rank for each CPU" {
    run_recipe whole-machines
    assert_ranks 'group_by(.host) | length == 2 and
        all(length == if .[0].host == "ep3.pool.test" then 4 else 6 end)'
}

@test "a job that takes a GPU if one is free passes over a better-fitting host without one" {
    run_recipe gpu-if-free
    assert_ranks "length == 2 and all($GRANTED and $SEES)"
}

@test "with more nodes than GPUs the job starts, and each rank has what its slot got" {
    run_recipe gpu-if-free nodes=10 patience=2
    assert_ranks "length == 10 and all($GRANTED == $SEES) and any($SEES) and any($SEES | not)"
}
