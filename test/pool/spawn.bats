#!/usr/bin/env bats
# MPI_Comm_spawn, in three slots that share no files.
# shellcheck disable=SC2016 # the dollars of jq and of the scripts

load helpers
load files

setup_file() {
    pool_boot ep1 ep2
    pool_gpus execute 6
    pool_start
    vary_sandboxes ep2
}

# One job runs every case, each as a step.
spawns_under() { # MPI HOST HOST HOST
    use_mpi "$1"
    shift
    program manager
    cat >steps <<'SCRIPT'
step() { # NAME COMMAND...
    name=$1
    shift
    "$@" >"$name" 2>"$name.err"
    echo $? >"$name.status"
}

stop_when_up() {
    htmpirun -n 1 manager 5 stay &
    until [ "$(grep -c ^up stopped)" = 5 ] || ! kill -0 $!; do sleep 0.1; done
    kill $!
    wait $!
}

mkdir sub
step whole htmpirun -n 1 --usage-json whole.json manager
step crowded mpirun -n 1 ./manager 8
step multiple env WORKERS_IN_TWO=1 htmpirun -n 1 manager 2
step beyond mpirun -n 3 ./manager 6
step apart mpirun -n 2 --map-by node ./manager
step exact htmpirun --exact -n 1 --nodes 1 manager 2
step unbound htmpirun --bind none -n 1 manager : -n 2 manager
step failed htmpirun -n 1 manager 5 3
step late htmpirun -n 1 manager 5 3 1
step endless htmpirun --time 8 -n 1 manager 5 0 600
step elsewhere env WORKERS_DIRECTORY=sub htmpirun --nodes 0 -n 1 "$PWD/manager" 1
step absolute env WORKERS_DIRECTORY="$PWD/sub" htmpirun -n 1 "$PWD/manager"
step nowhere env WORKERS_DIRECTORY=/nowhere htmpirun -n 1 "$PWD/manager"
step stopped stop_when_up
htmpirun --mpi none --ranks-per-host 1 sh -c 'pgrep -x manager; true' >left
SCRIPT
    transfer steps
    PATIENCE=180 run_job 'arguments = --script steps' "$(nodes_on "${@/%/:2:2}")"
    assert_exit 0
    assert_equal "$(cat {whole,crowded,multiple,beyond,apart,exact,unbound,elsewhere}.status | xargs)" '0 0 0 0 0 0 0 0'
    assert_json whole 'length == 6 and all(.universe == 6 and .sum == 6 and .cpu_count == 1)'
    assert_json whole.json '.[0].steps[0].nodes | map(.cpus) == [2, 2, 2]'
    assert_json whole 'map(.node) | sort == ["0", "0", "1", "1", "2", "2"]'
    assert_json whole 'all(.directory == .scratch) and (map(.scratch) | unique | length == $paths)' \
        --argjson paths "$([[ ${WAY:-} == copy ]] && echo 2 || echo 1)"
    assert_json whole 'map([.node, .planned]) | unique | length == 6'
    assert_json whole 'map(select(.worker) | [.host, .gpus]) | unique | length == 5'
    assert_json crowded 'length == 9 and all(.sum == 9) and (map(.node) | unique | length == 3)'
    assert_json multiple 'length == 5 and all(.sum == 5 and .cpu_count == 1)'
    assert_json beyond 'length == 9 and all(.sum == 9)'
    assert_json apart 'length == 6 and all(.sum == 6) and (map([.node, .planned]) | unique | length == 6)'
    assert_json exact 'length == 3 and all(.universe == 1 and .node == "1")'
    assert_json unbound 'length == 6 and all(.sum == 6) and (map(select(.worker | not).node) | unique | length == 3)'
    assert_has failed.err "spawned world 1's rank 4 \(manager\) exited with status 3"
    assert_has late.err "spawned world 1's rank 4 \(manager\) exited with status 3"
    assert_json elsewhere 'map(select(.worker) | .directory == .scratch + "/sub") == [true]'
    assert_json absolute 'map(select(.worker) | .directory == .scratch + "/sub") == [range(5) | true]'
    assert_equal "$(cat {failed,late,endless,nowhere,stopped}.status | xargs)" '3 3 124 125 143'
    assert_has nowhere.err "a spawn's wdir must exist on every node"
    assert_empty left
    assert_no_leftovers
}

@test "spawned processes fill the job's slots, and end with their step, under Open MPI 5" {
    spawns_under ompi5 ep1 ep2 ep2
}

@test "spawned processes fill the job's slots, and end with their step, under MPICH" {
    spawns_under mpich4 ep1 ep2 ep2
}

@test "under copies they do so too, and an absolute wdir leads to each host's own, under Open MPI 4.1" {
    use_files copy
    spawns_under ompi4 ep1 ep2 ep2
}

@test "under copies, a spawn that cannot be had as it was asked for fails, and says why" {
    use_files copy
    program manager
    on ep1 mkdir -p /srv/only-here
    input steps.sh <<'SCRIPT'
WORKERS_DIRECTORY=/srv/only-here htmpirun -n 1 manager
echo $?
WORKERS_PROGRAM=true htmpirun -n 1 manager
echo $?
htmpirun --launch mpirun -n 1 manager
echo $?
SCRIPT
    run_job 'arguments = --script steps.sh' "$(nodes_on ep1 ep2)"
    assert_equal "$(xargs <out.0)" '125 1 125'
    assert_has err.0 "node 1 .*cannot enter /srv/only-here: .*a spawn's wdir must exist on every node"
    assert_has err.0 "spawned world 1's rank 0 exited without MPI_Init"
    assert_has err.0 'spawn.*mpirun'
    assert_no_leftovers
}

@test "under copies, a host that lacks PMIx fails a step only once a process is spawned there" {
    use_files copy
    use_mpi ompi4
    program manager
    on ep2 sh -c 'mv /usr/lib/*/pmix2 /hidden-pmix'
    defer on ep2 sh -c 'mv /hidden-pmix /usr/lib/$(gcc -dumpmachine)/pmix2'
    input steps.sh <<'SCRIPT'
htmpirun -n 1 python3 -c pass
echo $?
htmpirun -n 1 manager
echo $?
SCRIPT
    run_job 'arguments = --script steps.sh' "$(nodes_on ep1 ep2)"
    assert_equal "$(xargs <out.0)" '0 125'
    assert_has err.0 'node 1 .*needs PMIx'
}

@test "spawned scripts fill the slots of two hosts, and the failure of one ends them all, under Open MPI 5" {
    program manager
    install /dev/stdin worker <<'SCRIPT'
#!/bin/sh
[ "$PWD" = "$_CONDOR_SCRATCH_DIR" ] || exit
echo "$HTMPI_NODE $(hostname -s) $HTMPI_RANK_CPUS $CUDA_VISIBLE_DEVICES" >>/shared/workers
until [ "$PMIX_RANK $(wc -l </shared/workers)" = '4 5' ]; do sleep 0.1; done
exit 3
SCRIPT
    transfer worker
    run_job 'arguments = -n 1 -x WORKERS_PROGRAM=./worker manager' "$(nodes_on ep1:2:2 ep2:2:2 ep2:2:2)"
    assert_exit 3
    assert_has err.0 "spawned world 1's rank 4 \(\./worker\) exited with status 3"
    assert_equal "$(cut -d' ' -f1,2 "$SHARED/workers" | sort | xargs)" '0 ep1 1 ep2 1 ep2 2 ep2 2 ep2'
    assert_equal "$(cut -d' ' -f1,3 "$SHARED/workers" | sort -u | grep -cE ' [0-9]+$')" 5
    assert_equal "$(cut -d' ' -f2,4 "$SHARED/workers" | sort -u | grep -cE ' GPU-[^,]+$')" 5
    assert_no_leftovers
}

runs_pool() { # PYTHON HOST HOST HOST
    echo 'def square(x): return x * x' >helper.py
    cat >squares.py <<'PYTHON'
import os, time
from mpi4py.futures import MPIPoolExecutor
from helper import square

def work(x):
    time.sleep(0.2)
    return square(x), os.environ["HTMPI_NODE"]

if __name__ == "__main__":
    with MPIPoolExecutor() as pool:
        squares, nodes = zip(*pool.map(work, range(20)))
    for _ in range(2):
        with MPIPoolExecutor() as pool:
            assert sum(pool.map(square, range(20))) == sum(squares)
    print(sum(squares), *sorted(set(nodes)))
PYTHON
    transfer helper.py squares.py
    run_job "arguments = -n 1 $1 squares.py" 'request_cpus = 2' "$(nodes_on "${@:2}")"
    assert_exit 0
    assert_equal "$(cat out.0)" '2470 0 1 2'
    assert_lacks err.0 '^htmpirun'
    assert_no_leftovers
}

@test "MPIPoolExecutor works as it is typed, three times in a row, under Open MPI 5" {
    runs_pool python3 ep1 ep2 ep2
}

@test "so it does under copies" {
    use_files copy
    runs_pool python3 ep1 ep2 ep2
}

@test "so it does under Open MPI 4.1" {
    use_mpi ompi4
    pool_config all 'OPENMPI_INSTALL_PATH = /opt/ompi4-python'
    runs_pool /opt/ompi4-python/bin/python ep1 ep2 ep2
}
