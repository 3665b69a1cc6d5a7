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

copy_suite() { # MPI
    use_mpi "$1"
    export PATIENCE=900
    cp -r "$(pool root ap)/usr/src/mpi4py/test" .
    printf '#!/bin/sh\nexec "$@" 2>"result.${HTMPI_RANK:-$OMPI_COMM_WORLD_RANK}"\n' | install /dev/stdin logged
    cp -r test logged "$SHARED"
    chown -R --reference=. test
}

run_in_script() { # COMMAND...
    echo 'mpiexec -n 2 --map-by node ./logged "$@"' >steps
    transfer test logged steps
    run_job "arguments = --script steps $*" 'request_cpus = 8' "$(nodes_on ep1 ep2)"
    echo "# $(outcomes result.0 | grep -c ' ok$') of $(outcomes result.0 | wc -l) tests pass" >&3
    assert_has result.0 '^Ran [1-9][0-9]* tests'
}

# From the shared folder, on the same two hosts. Its agent has the daemon started on ep2.
run_under_plain_mpirun() { # COMMAND...
    printf '#!/bin/sh\nshift; echo "$*" >/shared/command\n' | install /dev/stdin "$SHARED/agent"
    [[ -p $SHARED/command ]] || mkfifo -m 666 "$SHARED/command"
    local run=(env -C /shared HOME=/tmp OMPI_MCA_mpi_yield_when_idle=1 timeout "$PATIENCE")
    pool user ep2 "${run[@]}" sh -c 'read -r c </shared/command; eval "$c"' 3>&- &
    pool user ep1 "${run[@]}" mpirun --mca plm_ssh_agent /shared/agent --mca plm_ssh_no_tree_spawn 1 \
        --leave-session-attached --bind-to none --host localhost,ep2 -n 2 ./logged "$@" ||
        true # windows of shared memory cannot span hosts
    wait $! || true
}

passes_alike() { # COMMAND...
    run_in_script "$@"
    run_under_plain_mpirun "$@"
    outcomes result.0 >ours
    assert_has ours ' ok$'
    diff <(outcomes "$SHARED/result.0") ours
}

@test "mpi4py's test suite has the same passes on two hosts as under plain mpirun" {
    copy_suite ompi5
    passes_alike python3 test/main.py -v -x '*.TestIO*World.*' -e test_spawn
}

# Under any launcher, the rest need a file that one rank makes in TMPDIR on the other's host at once.
@test "so have its tests of MPI-IO, with TMPDIR in the job's directory" {
    copy_suite ompi5
    passes_alike env TMPDIR=. python3 test/main.py -v -i test_io
}

# Plain mpirun does not get through these on two hosts, in either version.
spawns() { # COMMAND...
    run_in_script env TMPDIR=/shared "$@" /shared/test/main.py -v -i test_spawn -i test_dynproc
    assert_exit 0
    assert_has result.0 '^OK'
    (($(outcomes result.0 | grep -c ' ok$') >= 40))
}

@test "its tests of spawning and of ports pass, with a shared folder, under Open MPI 4.1" {
    copy_suite ompi4
    spawns /opt/ompi4-python/bin/python
}

@test "they do under Open MPI 5" {
    copy_suite ompi5
    spawns python3
}

@test "they do under MPICH" {
    copy_suite ompi5
    spawns /opt/mpich4-python/bin/python
}
