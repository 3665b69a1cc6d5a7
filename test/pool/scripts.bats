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

run_script() { # LINE...; the script is on standard input, and HOSTS may name the nodes
    cat >steps
    transfer steps
    # shellcheck disable=SC2086 # a list of hosts
    run_job 'arguments = --script steps' 'request_cpus = 2' "$@" "$(nodes_on ${HOSTS:-ep1 ep2})"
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

# Two of the three nodes are on one host. `sums` prints the ranks that got the right sum.
spans_slots() { # MPI REAL-MPIRUN
    use_mpi "$1"
    program program_number
    echo read >input
    transfer input
    HOSTS='ep1 ep2 ep1' run_script "environment = REAL=$2" 'request_gpus = 1' <<'SCRIPT'
set -e
sums() { timeout 60 "$@" ./program_number | grep -c 'sum 15 '; }
sums mpirun -np 6 --map-by node
sums mpirun -n 6 -ppn 1
[[ $REAL == *hydra ]] || sums mpirun --launch mpirun -np 6 --map-by node
(PATH=/usr/bin:/bin && sums "$REAL")
mpirun -np 6 --map-by node ./probe >turns
mpirun -npernode 1 printenv _CONDOR_PROCNO | sort | xargs
timeout 60 "$REAL" sh -c 'echo $_CONDOR_PROCNO ${CUDA_VISIBLE_DEVICES:+gpu} $(cat input)' | sort | uniq -c | xargs
SCRIPT
    assert_exit 0
    assert_has <(xargs <out.0) '^6 6 (6 )?6 0 1 2 2 0 gpu read 2 1 gpu read 2 2 gpu read$'
    assert_json turns '[sort_by(.rank)[].host[:3]] == ["ep1", "ep1", "ep2", "ep1", "ep1", "ep2"]'
    assert_no_leftovers
}

@test "ranks that are dealt in turn, and those of the real mpirun, reach each slot under Open MPI 5" {
    spans_slots ompi5 /usr/bin/mpirun.openmpi
}

@test "ranks that are dealt in turn, and those of the real mpirun, reach each slot under Open MPI 4.1" {
    spans_slots ompi4 /opt/ompi4/bin/orterun
}

@test "ranks that are dealt in turn, and those of the real mpirun, reach each slot under MPICH" {
    spans_slots mpich4 /opt/mpich4/bin/mpiexec.hydra
}

@test "the real mpirun's ranks count in the job's usage on every node, and end with the job" {
    run_script 'arguments = --usage-json usage.json --script steps' <<'SCRIPT'
/usr/bin/mpirun -npernode 1 python3 -c 'import time
while time.process_time() < 1: pass'
/usr/bin/mpirun -npernode 1 sh -c 'touch "up.$_CONDOR_PROCNO"; exec sleep 600' &
until [ -e up.0 ] && [ -e up.1 ]; do sleep 0.05; done
SCRIPT
    assert_exit 0
    assert_json usage.json '.[0].job.cpu_seconds | . > 1.95 and . < 4'
    assert_has log 'what it left running was ended: a remote shell on node 1, .*sleep'
    assert_no_leftovers
}

@test "a rank for each node has the whole slot, and a program may ask for the slot's threads" {
    printf '%s\n' '#include <omp.h>' '#include <stdio.h>' 'int main(void) {' '#pragma omp parallel num_threads(4)' \
        '#pragma omp master' 'printf("%d\n", omp_get_num_threads()); }' | gcc -fopenmp -o four -x c -
    transfer four
    run_script 'request_cpus = 4' 'request_gpus = 4' <<'SCRIPT'
mpirun -npernode 1 ./probe >one
mpirun -np 4 -npernode 2 ./probe >two
mpirun -np 2 ./probe >counted
mpirun -npernode 1 ./four; mpirun -npernode 1 --bind-to none ./four; mpirun -np 1 ./four
SCRIPT
    assert_exit 0
    seen='map([.env.OMP_NUM_THREADS, (.env.CUDA_VISIBLE_DEVICES | split(",") | length)]) | unique'
    assert_json one "length == 2 and ($seen) == [[\"4\", 4]]"
    assert_json two "length == 4 and ($seen) == [[\"2\", 4]]"
    assert_json counted 'map(.env.CUDA_VISIBLE_DEVICES) | unique | map(split(",") | length) == [2]'
    assert_equal "$(xargs <out.0)" '4 4 4 4 4'
}

@test "a script's CUDA_VISIBLE_DEVICES chooses among each slot's GPUs" {
    run_script 'request_gpus = 3' <<'SCRIPT'
show() { "$@" sh -c 'echo "[$CUDA_VISIBLE_DEVICES]"' | sort -u | xargs; }
IFS=, read -r first second third < <(mpirun -pernode -np 1 printenv CUDA_VISIBLE_DEVICES)
{
    CUDA_VISIBLE_DEVICES=2,0 show mpirun -np 2
    CUDA_VISIBLE_DEVICES=${second:0:12} show mpirun -np 1
    CUDA_VISIBLE_DEVICES=1,2 show htmpirun --nodes 0
    show mpirun -np 1 -x CUDA_VISIBLE_DEVICES=2
    CUDA_VISIBLE_DEVICES=1 show /usr/bin/mpirun -H ep2:1 | grep -c 'GPU-[^,]*$'
    CUDA_VISIBLE_DEVICES= show mpirun
    CUDA_VISIBLE_DEVICES=-1 show mpirun -pernode
} | sed "s/$first/a/g; s/$second/b/g; s/$third/c/g"
for lacking in 0,3 GPU-ffffffff; do CUDA_VISIBLE_DEVICES=$lacking mpirun -np 1 true; echo $?; done
SCRIPT
    assert_exit 0
    assert_equal "$(xargs <out.0)" '[c,a] [b] [b] [c] [c] 1 [] [-1] 2 2'
    assert_has err.0 'node 0 .*CUDA_VISIBLE_DEVICES=0,3 names a GPU that this slot lacks; it has 3'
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
