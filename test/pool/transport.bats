#!/usr/bin/env bats
# UCX and MPICH between two slots of one host that can share more, or less. --check is the program.

load helpers

UCX='--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any'

setup_file() {
    pool_up ep1
}

check_two_slots() {
    run_job "arguments = --report --check $*" "$(nodes_on ep1 ep1)"
    assert_exit 0
    assert_has out.0 '^messages between slots: '
}

@test "UCX runs between slots in separate PID namespaces" {
    pool_config ep1 'USE_PID_NAMESPACES = true'
    check_two_slots "$UCX"
    assert_has err.0 'differ in user or PID namespace'
}

@test "MPICH shares one /dev/shm between slots in separate PID namespaces" {
    use_mpi mpich
    pool_config ep1 'USE_PID_NAMESPACES = true' 'MOUNT_PRIVATE_DEV_SHM = false'
    check_two_slots
    assert_has out.0 ' ranks 0-1 '
}

@test "MPICH runs between slots that see one /dev/shm as different users" {
    local user
    use_mpi mpich
    for user in 1 2; do
        on ep1 useradd "slot$user"
        pool_config ep1 "SLOT1_${user}_USER = slot$user"
    done
    pool_config ep1 'STARTER_ALLOW_RUNAS_OWNER = false' 'MOUNT_PRIVATE_DEV_SHM = false'
    check_two_slots
    assert_has out.0 '^warning: .*cannot share memory'
}
