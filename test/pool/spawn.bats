#!/usr/bin/env bats
# MPI_Comm_spawn, on two hosts that share no files.
# shellcheck disable=SC2016 # the dollars of jq and of the scripts

load helpers

setup_file() {
    pool_boot ep1 ep2
    pool_gpus execute 4
    pool_start
    vary_sandboxes ep2
}

# Open MPI 5's daemons write past an array whenever processes connect across hosts. Depending on
# the step and on the load, up to one time in five they crash of it. Under load, one "crowded" step
# in forty also hangs inside mpirun. Only those two faults are tried again.
CRASHED='(mpirun|prted) was killed by signal (6|11) '

tries() {
    [[ $MPI == ompi5 ]] && echo 15 || echo 1
}

# One job runs every case, each as a step.
spawns_under() { # MPI
    use_mpi "$1"
    program manager
    echo "tries=$(tries) crashed='$CRASHED'" >steps
    cat >>steps <<'SCRIPT'
step() { # NAME COMMAND...
    name=$1
    shift
    for _ in $(seq "$tries"); do
        "$@" >"$name" 2>"$name.err"
        echo $? >"$name.status"
        grep -Eq "$crashed" "$name.err" || [ "$name $(cat "$name.status")" = 'crowded 124' ] || return 0
    done
}

stop_when_up() {
    htmpirun -n 1 manager 5 stay &
    until [ "$(grep -c ^up stopped)" = 5 ] || ! kill -0 $!; do sleep 0.1; done
    kill $!
    wait $!
}

mkdir sub
step whole htmpirun -n 1 --usage-json whole.json manager
step crowded timeout 30 mpirun -n 1 ./manager 8
step multiple env WORKERS_IN_TWO=1 htmpirun -n 1 manager 2
step beyond mpirun -n 3 ./manager 6
step apart mpirun -n 2 --map-by node ./manager
step exact htmpirun --exact -n 1 --nodes 1 manager 2
step unbound htmpirun --bind none -n 1 manager : -n 2 manager
step failed htmpirun -n 1 manager 5 3
step late htmpirun -n 1 manager 5 3 1
step endless htmpirun --time 8 -n 1 manager 5 0 600
step elsewhere env WORKERS_DIRECTORY=sub htmpirun --nodes 0 -n 1 "$PWD/manager" 1
step stopped stop_when_up
htmpirun --mpi none --ranks-per-host 1 sh -c 'pgrep -x manager; true' >left
SCRIPT
    transfer steps
    PATIENCE=180 run_job 'arguments = --script steps' "$(nodes_on ep1:2:2 ep2:2:2 ep2:2:2)"
    assert_exit 0
    assert_json whole 'length == 6 and all(.universe == 6 and .sum == 6 and .cpu_count == 1)'
    assert_json whole.json '.[0].steps[0].nodes | map(.cpus) == [2, 2, 2]'
    assert_json whole 'map(.node) | sort == ["0", "0", "1", "1", "2", "2"]'
    assert_json whole 'all(.directory == .scratch) and (map([.host, .scratch]) | unique | length == 3)'
    assert_json whole 'map([.node, .planned]) | unique | length == 6'
    assert_json whole 'map(select(.worker) | [.host, .gpus]) | unique | length == 5'
    assert_equal "$(cat crowded.status)" 0
    assert_json crowded 'length == 9 and all(.sum == 9) and (map(.node) | unique | length == 3)'
    assert_json multiple 'length == 5 and all(.sum == 5 and .cpu_count == 1)'
    if [[ $1 == ompi4 ]]; then
        assert_has beyond.err 'not enough slots'
    else
        assert_json beyond 'length == 9 and all(.sum == 9)'
    fi
    assert_json apart 'length == 6 and all(.sum == 6) and (map([.node, .planned]) | unique | length == 6)'
    assert_json exact 'length == 3 and all(.universe == 1 and .node == "1")'
    assert_json unbound 'length == 6 and all(.sum == 6) and (map(select(.worker | not).node) | unique | length == 3)'
    assert_has failed.err 'spawned process 4 \(manager\) exited with status 3'
    assert_has late.err 'spawned process 4 \(manager\) exited with status 3'
    assert_json elsewhere 'map(select(.worker) | .directory == .scratch + "/sub") == [true]'
    assert_equal "$(cat {failed,late,endless,stopped}.status | xargs) $(cat left)" '3 3 124 143 '
    assert_no_leftovers
}

@test "spawned processes fill the job's slots, and end with their step, under Open MPI 5" {
    spawns_under ompi5
}

@test "spawned processes fill the job's slots, and end with their step, under Open MPI 4.1" {
    spawns_under ompi4
}

runs_pool() { # PYTHON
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
    print(sum(squares), *sorted(set(nodes)))
PYTHON
    transfer helper.py squares.py
    for _ in $(seq "$(tries)"); do
        run_job "arguments = -n 1 $1 squares.py" 'request_cpus = 2' "$(nodes_on ep1 ep2 ep2)"
        grep -Eq "$CRASHED" err.0 || break
    done
    assert_exit 0
    assert_equal "$(cat out.0)" '2470 0 1 2'
    assert_equal "$(grep ^htmpirun err.0)" ''
    assert_no_leftovers
}

@test "MPIPoolExecutor works as it is typed, under Open MPI 5" {
    runs_pool python3
}

@test "MPIPoolExecutor works as it is typed, under Open MPI 4.1" {
    use_mpi ompi4
    pool_config all 'OPENMPI_INSTALL_PATH = /opt/ompi4-python'
    runs_pool /opt/ompi4-python/bin/python
}
