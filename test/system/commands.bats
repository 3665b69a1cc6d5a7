#!/usr/bin/env bats
# What the launcher takes from a command: the file that it names, and no text or argument.
# shellcheck disable=SC2016 # the dollars of the scripts

load helpers

script() { # NAME LINE...
    printf '%s\n' "${@:2}" | install /dev/stdin "$1"
}

plan() {
    htmpirun --dry-run --json --topology "$TOP/test/topologies/four-gpus.xml" -n 1 "$@" >plan || return
    assert_json plan '.[0].ranks | length == 1' || return
    jq -r '.launch, .launch_reason, .transport, .ranks, .notes[]' plan
}

@test "no text in a script, and no argument or name, changes the plan" {
    script plain '#!/bin/sh'
    script apptainer_sim '#!/bin/sh' 'env -i singularity exec x.sif python3 -m mpi4py.futures' \
        'unshare -n a.out $((1 << 20)) MPI.COMM_SELF.Spawn' "$PROGRAMS/manager"
    plan ./plain >expected
    assert_has expected '^the command is no compiled MPI program$'
    for command in ./apptainer_sim './plain --net singularity exec' "./plain $PROGRAMS/probe" \
        'sh apptainer_sim' 'python3 apptainer_sim --net resnet'; do
        # shellcheck disable=SC2086 # several words
        plan $command >got
        diff expected got
    done
}

@test "a compiled Open MPI program has mpirun, also behind env and timeout, unless it can spawn" {
    cp "$PROGRAMS/probe" python3
    for command in "$PROGRAMS/probe" ./python3 "env A=1 timeout 9 $PROGRAMS/probe apptainer"; do
        # shellcheck disable=SC2086 # several words
        assert_equal "$(plan $command | sed 2q | xargs)" 'mpirun that is the default for Open MPI'
    done
    assert_equal "$(plan "$PROGRAMS/manager" | sed 1q)" direct
}

@test "a container tool that is the command, also behind a wrapper, is named in the report" {
    for command in 'singularity run x.sif' 'env A=1 timeout 9 unshare -r true'; do
        # shellcheck disable=SC2086 # several words
        assert_has <(plan $command) 'enter a container.*(singularity|unshare).*--container no'
    done
}

@test "--container overrides that both ways, for the report and for the ranks" {
    plan --container no unshare true >out
    assert_lacks out container
    assert_has <(plan --container yes true) 'as --container yes says'
    assert_equal "$(htmpirun -n 1 --container yes printenv UCX_TLS)" '^posix,cma'
    run -1 htmpirun -n 1 printenv UCX_TLS naked_singularity.dat
}

@test "an interpreter that loads OpenMP keeps its rank's CPUs for itself and its children" {
    (($(nproc) > 1)) || skip "it takes two CPUs"
    script train '#!/usr/bin/env python3' 'import ctypes, os' 'ctypes.CDLL("libgomp.so.1")' \
        'os.system("grep Cpus_allowed_list /proc/self/status")'
    script wrapper '#!/bin/sh' 'set -e' './train "$@"'
    whole=$(htmpirun --mpi none -n 1 --cpus 2 grep Cpus_allowed_list /proc/self/status)
    for command in 'python3 train' ./train ./wrapper 'env A=1 nice ./wrapper'; do
        # shellcheck disable=SC2086 # several words
        assert_equal "$(htmpirun --mpi none -n 1 --cpus 2 --report $command 2>err)" "$whole"
        assert_has err '^note: .*-x OMP_PROC_BIND=spread'
    done
    htmpirun --mpi none -n 1 --cpus 2 -x OMP_PROC_BIND=spread ./train >out
    assert_has out '^Cpus_allowed_list:\s+[0-9]+$'
}

@test "a compiled program's threads have places, and what it starts has all of the rank's CPUs" {
    (($(nproc) > 1)) || skip "it takes two CPUs"
    htmpirun -n 1 --cpus 2 nice "$PROGRAMS/probe" >out
    assert_json out '.[0].env | .OMP_PROC_BIND == "spread" and (.OMP_PLACES | test("^{[0-9]+},{[0-9]+}$"))'
    cc -fopenmp -o starts -xc - <<'C'
#include <stdlib.h>
int main(void)
{
#pragma omp parallel
    rand();
    return system("printenv OMP_PROC_BIND; grep Cpus_allowed_list /proc/self/status");
}
C
    htmpirun --mpi none -n 1 --cpus 2 ./starts >out
    assert_has out '^spread$'
    assert_has out '^Cpus_allowed_list:\s+[0-9]+[-,][0-9]+$'
}
