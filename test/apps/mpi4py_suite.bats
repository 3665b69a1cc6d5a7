#!/usr/bin/env bats
# mpi4py's own tests, from Debian's source package, unchanged.
# shellcheck disable=SC2016 # the dollars of the script

load ../pool/helpers

setup_file() {
    ! can_have_pool || "$TOP/test/rig/root" apps
    pool_up
    vary_sandboxes ep2
}

# Prints the outcome of each test on rank 0.
outcomes() { # FILE
    sed -nE 's/^(test[^ ]* \(.*\)).* \.\.\. (ok|FAIL|ERROR|skipped|expected failure).*/\1 \2/p' "$1" | sort
}

@test "mpi4py's test suite has the same passes on two hosts as under plain mpirun" {
    export PATIENCE=1500
    cp -r "$(pool root ap)/usr/src/mpi4py/test" .
    chown -R --reference=. test
    printf '#!/bin/sh\nexec "$@" 2>"$RESULT.$OMPI_COMM_WORLD_RANK"\n' | install /dev/stdin logged
    echo 'RESULT=ours mpiexec -n 2 ./logged python3 test/main.py -v "$@"' >steps
    transfer test logged steps
    run_job "arguments = --script steps ${MPI4PY_TESTS:-}" "$(nodes_on ep1 ep2)"
    # shellcheck disable=SC2086 # several words
    as_user env RESULT=plain OMPI_MCA_mpi_yield_when_idle=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe \
        timeout "$PATIENCE" mpirun --mca plm_ssh_agent false -n 2 ./logged python3 test/main.py -v ${MPI4PY_TESTS:-} || true
    echo "# $(outcomes ours.0 | grep -c ' ok$') tests pass" >&3
    assert_has plain.0 '^Ran [0-9]+ tests'
    diff <(outcomes plain.0) <(outcomes ours.0)
}
