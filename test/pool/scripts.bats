#!/usr/bin/env bats
# Scripts that were written for mpirun, on two hosts that share no files.
# shellcheck disable=SC2016 # the dollars of jq and of the scripts

load helpers

setup_file() {
    pool_boot ep1 ep2
    pool_gpus execute 4
    pool_start
    vary_sandboxes ep2
}

run_script() { # LINE...; the script is on standard input
    cat >steps
    transfer steps
    run_job 'arguments = --script steps' 'request_cpus = 2' "$@" "$(nodes_on ep1 ep2)"
}

runs_mpirun() { # MPI
    use_mpi "$1"
    program program_number
    run_script <<'SCRIPT'
set -e
[ -d "$HOME" ]
mpirun ./probe >whole
mpiexec -n 2 -ppn 1 -wdir "$PWD" "$PWD/probe" >apart
mpirun -n 2 -ppn 1 cmp "$PWD/probe" probe
mpirun -np 2 --host ep2:2 ./probe >named
for launch in mpirun direct; do
    HTMPI_LAUNCH=$launch mpirun -n 1 -x WHO=first program_number a : -n 3 program_number b | sort >$launch
done
SCRIPT
    assert_exit 0
    assert_json whole 'length == 4 and (map(.host) | unique | length == 2)'
    assert_json apart 'length == 2 and (map(.host) | unique | length == 2)'
    assert_json named 'length == 2 and all(.host | startswith("ep2"))'
    diff mpirun direct
    diff - mpirun <<'END'
0/4 program 0 sum 6 first a
1/4 program 1 sum 6 - b
2/4 program 1 sum 6 - b
3/4 program 1 sum 6 - b
END
    assert_no_leftovers
}

@test "mpirun in a script uses all hosts, also for several programs, under Open MPI 5" {
    runs_mpirun ompi5
}

@test "mpirun in a script uses all hosts, also for several programs, under Open MPI 4.1" {
    runs_mpirun ompi4
}

@test "mpirun in a script uses all hosts, also for several programs, under MPICH" {
    runs_mpirun mpich
}

@test "steps side by side each get a CPU and a GPU of their own, and their files come home" {
    install -d -m 777 "$SHARED/meet"
    run_script 'request_gpus = 2' <<'SCRIPT'
for i in 1 2 3 4; do
    htmpirun --exact -n 1 sh -c "touch /shared/meet/$i
        until [ \$(ls /shared/meet | wc -l) = 4 ]; do sleep 0.05; done; ./probe >result.$i" &
done
wait
SCRIPT
    assert_exit 0
    cat result.? >all
    assert_json all 'map([.host, .env.HTMPI_RANK_CPUS]) | unique | length == 4'
    assert_json all 'map([.host, .env.CUDA_VISIBLE_DEVICES]) | unique | length == 4'
    assert_no_leftovers
}

@test "allowed_execute_duration is obeyed, with a warning before it" {
    echo 'trap "echo warned" USR1; while :; do sleep 0.1; done 2>&-' >waits
    transfer waits
    run_job 'allowed_execute_duration = 5' 'arguments = --time-signal USR1@1 sh waits' "$(nodes_on ep1 ep2)"
    assert_exit 124
    assert_equal "$(xargs <out.0)" 'warned warned'
    assert_has log 'limit of 5 s.*allowed_execute_duration'
    assert_no_leftovers
}

@test "CTest runs a project's tests side by side through FindMPI's mpiexec" {
    cp "$TOP/test/programs/program_number.c" .
    cat >CMakeLists.txt <<'CMAKE'
cmake_minimum_required(VERSION 3.16)
project(numbers C)
find_package(MPI REQUIRED)
add_executable(numbers program_number.c)
target_link_libraries(numbers MPI::MPI_C)
enable_testing()
foreach(count 1 2 3 4)
  foreach(copy a b)
    add_test(NAME n${count}${copy} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${count}
             ${MPIEXEC_PREFLAGS} $<TARGET_FILE:numbers> ${MPIEXEC_POSTFLAGS})
    set_tests_properties(n${count}${copy} PROPERTIES PASS_REGULAR_EXPRESSION "0/${count} program 0")
  endforeach()
endforeach()
add_test(NAME hosts COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 4 hostname)
set_tests_properties(hosts PROPERTIES PASS_REGULAR_EXPRESSION "ep2")
CMAKE
    transfer CMakeLists.txt program_number.c
    run_script 'environment = PATH=/usr/bin' <<<'cmake -B build && cmake --build build && cd build && ctest -j 4 --output-on-failure'
    assert_exit 0
    assert_has out.0 '100% tests passed, 0 tests failed out of 9'
    assert_no_leftovers
}

@test "what the manual offers for Slurm's variables, sbcast and sacct" {
    echo data >big.dat
    transfer big.dat
    run_script 'environment = JOB_ID=$(Cluster)' <<'SCRIPT'
set -e
echo "$JOB_ID $_CONDOR_NPROCS" $(awk '{print $2}' "$CONDOR_CONTACT_FILE")
htmpirun --mpi none --ranks-per-node 1 sh -c 'cp big.dat "$TMPDIR"'
htmpirun --mpi none --ranks-per-node 1 sh -c 'cat "$TMPDIR/big.dat"'
SCRIPT
    assert_exit 0
    assert_has <(xargs <out.0) "^$JOB 2 ep1[^ ]* ep2[^ ]* data data$"
    wait_for eval '[[ $(on ap condor_history "$JOB" -af JobStatus) ]]'
    assert_has <(on ap condor_history "$JOB.0" -af JobStatus ExitCode RemoteWallClockTime) '^4 0 [0-9.]+$'
    assert_has <(on ap condor_history "$JOB" -af AllRemoteHosts | xargs) 'ep1.*ep2|ep2.*ep1'
}

@test "a step's input reaches rank 0 on whichever node that is" {
    run_script <<'SCRIPT'
set -e
echo named | mpirun -n 1 --host ep2 sh -c 'echo $(hostname -s) $(cat)'
echo numbered | htmpirun --nodes 1 -n 1 sh -c 'echo $(hostname -s) $(cat)'
echo second | mpirun -n 2 --host ep2:1,ep1:1 sh -c '[ $HTMPI_RANK != 0 ] || echo $(cat)'
SCRIPT
    assert_exit 0
    assert_equal "$(xargs <out.0)" 'ep2 named ep2 numbered second'
}
