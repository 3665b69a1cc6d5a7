#!/usr/bin/env bats
# What the launcher guesses about a command: whether it enters a container, and whether it is an
# interpreter.
# shellcheck disable=SC2016 # the dollars of the scripts

load helpers

script() { # NAME LINE...
    printf '%s\n' "${@:2}" | install /dev/stdin "$1"
}

notes() {
    htmpirun --dry-run --json --topology "$TOP/test/topologies/four-gpus.xml" -n 1 "$@" >plan || return
    assert_json plan '.[0].ranks | length == 1' || return
    jq -r '.notes[]' plan
}

@test "an argument, a comment or a file's name is not taken for a container" {
    script singularity_sim '#!/bin/sh' '# no apptainer here' 'MODEL=singularity' 'cat <<END' 'singularity = 1' END \
        'case $1 in' 'unshare) echo bwrap ;;' 'esac' 'command -v apptainer'
    for command in 'cat naked_singularity.dat' 'cat singularity' ./singularity_sim 'env A=1 cat unshared'; do
        # shellcheck disable=SC2086 # several words
        notes $command >out
        assert_lacks out container
    done
}

@test "a container tool is found behind wrappers and in scripts, and the report names it" {
    script plain '#!/bin/bash' 'cd .; if true; then OMP=1 exec /usr/bin/singularity -q exec x.sif "$@"; fi'
    script variable '#!/bin/sh' 'RUN="singularity exec"' '$RUN x.sif a.out 2>&1 | tee log'
    script passes '#!/bin/sh' 'exec "$@"'
    script driver '#!/usr/bin/env python3' 'subprocess.run(["singularity", "exec", "x.sif"])'
    for command in 'singularity run x.sif' 'env A=1 timeout 9 singularity run x.sif' ./plain 'bash -e plain' \
        ./variable './passes ./plain' ./driver 'cat -- singularity exec x.sif'; do
        # shellcheck disable=SC2086 # several words
        assert_has <(notes $command) 'seem to enter a container, through singularity.*--container no'
    done
}

@test "--container overrides the guess both ways, for the report and for the ranks" {
    notes --container no unshare true >out
    assert_lacks out container
    assert_has <(notes --container yes true) 'as --container yes says'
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
        assert_has err '^note: .*python3 is an interpreter; -x OMP_PROC_BIND=spread'
    done
    htmpirun --mpi none -n 1 --cpus 2 -x OMP_PROC_BIND=spread ./train >out
    assert_has out '^Cpus_allowed_list:\s+[0-9]+$'
}

@test "a compiled program keeps its places, also behind a shell script" {
    script wrapper '#!/bin/bash' 'set -eu' 'export A=1' "exec '$PROGRAMS/probe' 2>&1"
    for command in "$PROGRAMS/probe" ./wrapper; do
        htmpirun -n 1 --cpus 2 "$command" >out
        assert_json out '.[0].env | .OMP_PROC_BIND == "spread" and (.OMP_PLACES | startswith("{"))'
    done
    assert_has <(notes ./wrapper) 'each OpenMP thread is bound.*OMP_PROC_BIND=false'
    assert_has <(notes sh -c '. venv/bin/activate; train') 'may run an interpreter'
}
