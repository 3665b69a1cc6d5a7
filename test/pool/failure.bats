#!/usr/bin/env bats
# Faults of ranks, of the MPI and of the launcher itself.
# shellcheck disable=SC2016 # HTCondor's and the scripts' dollars

load helpers
load running

setup_file() {
    # So that it is the launcher that has to clear shared memory away, not HTCondor.
    pool_boot ep1 ep2
    pool_config execute 'MOUNT_PRIVATE_DEV_SHM = false'
    pool_start
}

rank_failure() {
    use_mpi "$1"
    program misbehave
    run_job "arguments = misbehave 3 $2" 'request_cpus = 2' "$WAIT_FOR_ALL" "$(nodes_on ep1 ep2)"
    assert_failure "$3" "node 1 \(ep2.pool.test\): rank 3 .*$4"
    assert_equal "$(grep -c "return value $3" log)" 3 # both nodes, and the job
}

@test "a rank's exit code is that of every node under Open MPI 5" {
    rank_failure ompi5 'exit 7' 7 'exited with status 7'
}

@test "a rank's crash is the job's status under Open MPI 4.1" {
    rank_failure ompi4 crash 139 'signal 11'
}

# Steps end by the same code as a plain run, and many fit in one job.
each_failure() {
    use_mpi "$1"
    program misbehave
    printf 'htmpirun misbehave %s >>messages 2>&1; echo $?\n' '3 exit 7' '3 crash' '0 crash' '3 abort 42' \
        '3 abort 0' '0 abort 256' '3 exit 0' >steps.sh
    transfer steps.sh
    run_job 'arguments = --script steps.sh' 'request_cpus = 2' "$(nodes_on ep1 ep2)"
    assert_has <(xargs <out.0) '^7 139 139 42 1 1 1$'
    assert_equal "$(grep -ac '^htmpirun: ' messages)" 7
    assert_has <(tr -d '\0' <messages) '^htmpirun: node 1 .*rank 3 called MPI_Abort with code 42'
    assert_no_leftovers
}

@test "the first failure's status wins over its peers' errors under Open MPI 5" {
    each_failure ompi5
}

@test "the first failure's status wins over its peers' errors under Open MPI 4.1" {
    each_failure ompi4
}

@test "the first failure's status wins over its peers' errors under MPICH" {
    each_failure mpich
}

@test "a program that is missing on one node gives 127 before any rank starts" {
    printf '#!/bin/sh\ntouch /shared/started\n' | install /dev/stdin "$(pool root ep1)/usr/bin/only-here"
    run_job 'arguments = only-here' "$(nodes_on ep1 ep2)"
    assert_failure 127 "node 1 \(ep2.pool.test\): cannot find the program 'only-here'"
    [[ ! -e $SHARED/started ]]
}

@test "a library that is missing on one node gives 127" {
    on ep1 sh -c 'gcc -shared -o /usr/lib/libonlyhere.so -x c /dev/null &&
        mpicc -D_GNU_SOURCE -o /shared/needy /src/examples/hello.c -Wl,--no-as-needed -lonlyhere'
    run_job 'arguments = /shared/needy' "$(nodes_on ep1 ep2)"
    assert_failure 127 'node 1 \(ep2.pool.test\): rank 1 .*library'
    assert_has err.0 'libonlyhere.so'
}

@test "a node without an MPI names the places that it tried" {
    on ep2 sh -c 'mkdir /hidden && mv /usr/bin/mpirun* /usr/bin/mpiexec* /usr/bin/prterun /hidden'
    defer on ep2 sh -c 'mv /hidden/* /usr/bin && rmdir /hidden'
    run_job 'arguments = --launch mpirun probe' "$(nodes_on ep1 ep2)"
    assert_failure 125 'node 1 \(ep2.pool.test\): .*MPI.*/usr.*PATH'
}

@test "nodes with different major versions of Open MPI are refused" {
    use_mpi ompi4
    pool_config ep2 'OPENMPI_INSTALL_PATH = /usr'
    run_job 'arguments = --launch mpirun true' "$(nodes_on ep1 ep2)"
    assert_failure 125 'node 1 \(ep2.pool.test\): it has Open MPI 5.*node 0 has Open MPI 4'
}

@test "a wrong --mpi-prefix ends the job" {
    run_job 'arguments = --mpi-prefix /nowhere probe' "$WAIT_FOR_ALL" "$(nodes_on ep1 ep2)"
    assert_failure 125 'node [01] .*/nowhere'
}

@test "a wrong option ends every node with status 2" {
    run_job 'arguments = --reprot probe' "$WAIT_FOR_ALL" "$(nodes_on ep1 ep2)"
    assert_failure 2 'node 0 .*did you mean --report'
    assert_equal "$(grep -c 'return value 2' log)" 3
}

# Each victim has a step of its own.
killed_runtime() { # MPI MPIRUN DAEMON
    pool_config all 'TEST_LAUNCH ='
    use_mpi "$1"
    program misbehave
    printf 'htmpirun misbehave 0 wait >/shared/out.%s 2>>messages; echo $?\n' 1 2 3 >steps.sh
    transfer steps.sh
    rm -f "$SHARED"/out.*
    submit 'arguments = --script steps.sh' "$(nodes_on ep1 ep2)"
    wait_for has_lines waits 2 "$SHARED/out.1"
    assert_equal "$(on ep2 pgrep --count --exact "$3")" 1
    signal_on ep1 KILL "$2"
    wait_for has_lines waits 2 "$SHARED/out.2"
    signal_on ep2 KILL "$3"
    wait_for has_lines waits 2 "$SHARED/out.3"
    signal_on ep2 TERM "$3"
    wait_job
    assert_equal "$(xargs <out.0)" '125 125 125'
    assert_has <(tr -d '\0' <messages) '^htmpirun: node 0 .*mpirun was killed by signal 9'
    assert_has <(tr -d '\0' <messages) "^htmpirun: node 1 .*$3 was killed by signal 9"
    assert_no_leftovers
}

@test "killing mpirun or a daemon gives 125 under Open MPI 5" {
    killed_runtime ompi5 prterun prted
}

@test "killing mpirun or a daemon gives 125 under Open MPI 4.1" {
    killed_runtime ompi4 mpirun orted
}

# The starter would kill the launcher's janitor too, perhaps before that has cleaned up.
kill_launcher() { # HOST
    local launcher starter
    launcher=$(on "$1" pgrep --oldest --uid user --exact htmpirun)
    starter=$(on "$1" ps -o ppid= -p "$launcher" | xargs)
    on "$1" kill -STOP "$starter"
    on "$1" kill -KILL "$launcher"
    wait_for prints_nothing on "$1" ls -A /dev/shm || true # assert_no_leftovers names what is left
    on "$1" kill -CONT "$starter"
}

@test "killing a node's launcher ends the job, and the other ranks get to save" {
    start_waiting_job wait '' "$WAIT_FOR_ALL" "$(nodes_on ep1 ep2)"
    kill_launcher ep2
    wait_job
    assert_failure 125 'node 1 \(ep2.pool.test\): lost this node'
    assert_has checkpoint.0 'got 1'
}

@test "killing the head ends the other nodes, which say so" {
    use_mpi ompi4
    start_waiting_job wait '' "$WAIT_FOR_ALL" "$(nodes_on ep1 ep2)"
    kill_launcher ep1
    wait_job
    assert_has err.1 '^htmpirun: node 1 .*lost node 0'
    assert_has log 'htmpirun: node 1 .*lost node 0'
    assert_has log 'return value 125'
    assert_no_leftovers
}
