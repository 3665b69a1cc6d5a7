#!/usr/bin/env bats
# Ordinary jobs, from the submit file to the ranks.
# shellcheck disable=SC2016 # jq's and HTCondor's dollars

load helpers

setup_file() {
    pool_boot ep1 ep2 ep3
    pool_gpus ep1 8
    pool_gpus ep2 4
    pool_gpus ep3 4
    pool_config ep2 'EXECUTE = /var/lib/elsewhere'
    ! can_have_pool || on ep2 install -d -o condor /var/lib/elsewhere
    pool_start
    vary_sandboxes ep3
}

# The submit file of the README, with a launcher that is transferred.
main_job() {
    use_mpi "$1"
    cp probe a.out
    cp "$HTMPIRUN" htmpirun
    sed -n '/^universe/,/^queue/p' "$TOP/README.md" | sed 's|/usr/bin/||' >job.sub
    submit_file job.sub -append 'requirements = Machine != "ep1.pool.test"' \
        -append 'output = out.$(Node)' -append 'error = err.$(Node)'
    wait_job
    assert_exit 0
    assert_empty err.0
    assert_ranks 'map(.rank) == [range(8)]'
    assert_ranks 'group_by(.host) | map(length) == [4, 4]'
    assert_ranks 'all(.shared_size == 4 and .env.OMP_NUM_THREADS == "1" and (.cpus | length) == 1)'
    assert_ranks 'group_by(.host) | all(group_by(.cpus) | map(length) | max - min <= 1 and length >= $n)' \
        --argjson n "$(($(nproc) < 4 ? $(nproc) : 4))"
    assert_ranks 'group_by(.host) | all(map(.env.CUDA_VISIBLE_DEVICES) | unique | length == 4)'
    assert_ranks 'all(.env as $env | $env._CONDOR_AssignedGPUs | split(",") |
        map(select(. as $id | $env.CUDA_VISIBLE_DEVICES | startswith($id))) | length == 1)'
    assert_equal "$(find . -mindepth 1 ! -name 'out.*' ! -name 'err.*' | sort | xargs)" \
        './a.out ./htmpirun ./job.sub ./log ./probe'
    assert_no_leftovers
}

@test "two nodes of four CPUs and GPUs run eight pinned ranks under Open MPI 5" {
    main_job ompi5
}

@test "two nodes of four CPUs and GPUs run eight pinned ranks under Open MPI 4.1" {
    main_job ompi4
}

# Nodes 0 and 2 share a host, and the sandboxes of the two hosts have different paths.
own_slots() {
    use_mpi "$1"
    chmod 644 probe
    for node in 0 1 2; do
        mkdir "node$node"
        echo "input of node $node" >"node$node/in.dat"
    done
    transfer 'node$(Node)/in.dat'
    run_job 'arguments = probe' 'request_cpus = 3' 'request_gpus = 1' \
        'environment = "PROBE_READ=in.dat"' "$(nodes_on ep1 ep2 ep1)"
    assert_exit 0
    assert_ranks 'map(.env.HTMPI_NODE) == ["0", "0", "0", "2", "2", "2", "1", "1", "1"]'
    assert_ranks 'map(.shared_size) == [6, 6, 6, 6, 6, 6, 3, 3, 3]'
    assert_ranks 'all(.env._CONDOR_PROCNO == .env.HTMPI_NODE and .cwd == .env._CONDOR_SCRATCH_DIR)'
    assert_ranks 'all(.file == "input of node " + .env.HTMPI_NODE)'
    assert_ranks 'all(.ancestors[1].name == "condor_starter")'
    assert_ranks 'map([.host, .ancestors[1].pid]) | unique | length == 3'
    assert_ranks '.[0].env.CUDA_VISIBLE_DEVICES != .[3].env.CUDA_VISIBLE_DEVICES'
    assert_ranks 'all(.env.HTMPI_RANK == .env.OMPI_COMM_WORLD_RANK)'
}

@test "each rank runs in its own slot, even from a file without its x bit, under Open MPI 5" {
    own_slots ompi5
}

@test "each rank runs in its own slot, even from a file without its x bit, under Open MPI 4.1" {
    own_slots ompi4
}

# One step for each way of moving data; every one prints a line.
shared_memory() {
    use_mpi "$1"
    program exchange
    cat >steps.sh <<STEPS
set -e
htmpirun exchange
htmpirun python3 -c 'import subprocess; subprocess.run("./exchange", check=True)'
htmpirun unshare --user --map-current-user ./exchange
${2:-}
STEPS
    transfer steps.sh
    run_job 'arguments = --script steps.sh' "$(nodes_on ep1 ep1 ep2)"
    assert_exit 0
    assert_empty err.0
    assert_ranks 'length >= 3 and all(.size == 3 and .window_size == 2 and .shared_files > 0)'
}

@test "slots of one host share memory under Open MPI 5, behind a wrapper, in a container and with UCX too" {
    shared_memory ompi5 \
        'htmpirun --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any exchange'
}

@test "slots of one host share memory under Open MPI 4.1, behind a wrapper and in a container too" {
    shared_memory ompi4
}

@test "arguments arrive byte for byte, and the starter's thread counts are replaced" {
    run_job "arguments = \"probe 'a  b' '' '\$(DOLLAR)HOME;*' 'it''s' --bind \"\"é\"\"\"" \
        'request_cpus = 4' "$(nodes_on ep1 ep2)"
    assert_exit 0
    assert_ranks 'length == 8 and all(.argv == ["probe", "a  b", "", "$HOME;*", $word, "--bind", "\"é\""])' \
        --arg word "it's"
    local names
    names=$(on ep1 condor_config_val STARTER_NUM_THREADS_ENV_VARS)
    assert_ranks '[$names | scan("\\w+")] as $names | ($names | length) > 10 and
        all(.env as $env | $names | all($env[.] == if . == "OMP_THREAD_LIMIT" then "4" else "1" end))' --arg names "$names"
}

@test "a user's own thread count is kept, with one warning if it oversubscribes" {
    run_job 'arguments = probe' 'request_cpus = 4' 'environment = "OMP_NUM_THREADS=2"' \
        "$(nodes_on ep1 ep2)"
    assert_exit 0
    assert_ranks 'length == 8 and all(.env.OMP_NUM_THREADS == "2")'
    assert_has err.0 'OMP_NUM_THREADS.*--threads-per-rank'
    assert_equal "$(cat err.* | wc -l)" 1
}

@test "sixteen ranks get sixteen GPUs over hosts of eight, four and four" {
    run_job 'arguments = probe' "$(nodes_on ep1:8:8 ep2:4:4 ep3:4:4)"
    assert_exit 0
    assert_ranks 'group_by(.host) | map(length) == [8, 4, 4]'
    assert_ranks 'map([.host, .env.CUDA_VISIBLE_DEVICES]) | unique | length == 16'
    assert_ranks 'all(.env.CUDA_VISIBLE_DEVICES | test("^GPU-[^,]+$"))'
}

@test "nodes may differ in CPUs, GPUs and arguments, whatever else is queued" {
    PREFIX=later. submit 'arguments = probe' 'request_cpus = 6' 'hold = true'
    run_job 'arguments = probe for-$(Node)' "$(nodes_on ep1:1:1 ep2:2:0)"
    assert_exit 0
    assert_ranks 'map(.argv[1]) == ["for-0", "for-1", "for-1"]'
    assert_ranks 'map(.env.CUDA_VISIBLE_DEVICES | startswith("GPU-")) == [true, false, false]'
}

@test "the MPI on PATH is used when HTCondor's setting names none, and the report says so" {
    pool_config all 'OPENMPI_INSTALL_PATH = /usr/lib64/openmpi'
    run_job 'arguments = --report probe' "$(nodes_on ep1 ep2)"
    assert_exit 0
    assert_has err.0 'Open MPI 5.*\(/usr/bin/mpirun'
}

@test "a dry run prints the plan of the real slots and starts nothing" {
    run_job 'arguments = --dry-run --json touch /shared/started' 'request_cpus = 2' \
        'request_gpus = 2' "$(nodes_on ep1 ep2 ep1)"
    assert_exit 0
    assert_json out.0 '.[0].ranks | map(.node) == [0, 0, 2, 2, 1, 1] and all(.gpus[0].pci != null)'
    [[ ! -e $SHARED/started ]]
}

@test "what runs on node 0 finds a contact file" {
    run_job "arguments = \"-n 1 sh -c 'cat \$(DOLLAR)CONDOR_CONTACT_FILE'\"" "$(nodes_on ep1 ep2)"
    assert_exit 0
    assert_has out.0 '^0 ep1.pool.test 0 user /var/lib/condor/execute/dir_[0-9]+ [0-9]+$'
    assert_has out.0 '^1 ep2.pool.test 0 user /var/lib/elsewhere/dir_[0-9]+ [0-9]+$'
}

# The negotiator may miss the one call that a vanilla job's submission makes.
has_begun() {
    has_event 001 || { as_user condor_reschedule && sleep 0.5 && false; }
}

@test "a vanilla job runs ranks in its one slot" {
    echo 'htmpirun --dry-run --json >plan.json && htmpirun probe' >steps.sh
    transfer steps.sh
    submit 'universe = vanilla' 'arguments = --script steps.sh' 'request_cpus = 3' 'request_gpus = 3' \
        'output = out.0' 'error = err.0'
    wait_for has_begun
    wait_job
    assert_exit 0
    assert_ranks 'length == 3 and (map(.env.CUDA_VISIBLE_DEVICES) | unique | length) == 3'
    assert_json plan.json '.[0].ranks | length == 3'
}

@test "a vanilla job with WantParallelScheduling is a parallel one" {
    run_job 'universe = vanilla' 'WantParallelScheduling = true' 'want_io_proxy = true' \
        'arguments = probe' 'machine_count = 2' 'output = out.#pArAlLeLnOdE#' 'error = err.#pArAlLeLnOdE#'
    assert_exit 0
    assert_ranks 'length == 2 and all(.size == 2) and (map(.env._CONDOR_MACHINE_AD) | unique | length == 2)'
}
