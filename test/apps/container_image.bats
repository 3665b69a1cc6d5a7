#!/usr/bin/env bats
# Containers that HTCondor starts, with the launcher inside: container_image and SINGULARITY_JOB.
# shellcheck disable=SC2016 # for the host's shell

load ../pool/helpers
load apptainer

setup_file() {
    can_have_pool || return 0
    "$TOP/test/rig/root" apptainer
    pool_boot
    pool_install
    install_apptainer
    # Debian's HTCondor lacks the image with which a host would find out that it can run a .sif file.
    pool_config execute 'SINGULARITY = /usr/bin/apptainer' 'HasSIF = true' \
        'STARTD_ATTRS = $(STARTD_ATTRS) HasSIF'
    pool_config access 'include : /usr/share/htmpirun/htmpirun.conf'
    # A container job leaves a claim behind, and the next job would lose one slot as it gets another.
    pool_config access 'UNUSED_CLAIM_TIMEOUT = 30'
    pool_start
}

# An image with a shell, the launcher's libraries and PMIx, the programs, and all that they load from PATHs.
build_image() { # MPI PATH...
    need "Apptainer comes from conda-forge, which takes micromamba" on ap test -d /opt/apptainer
    use_mpi "$1"
    program exchange
    pool_config all 'OPENMPI_INSTALL_PATH =' 'TEST_MPI_CHOICE ='
    as_user sh -ec 'mkdir -p image/opt image/etc
        cp probe exchange image/opt
        cp --parents --archive /etc/ld.so.cache "$@" image
        cp --parents --dereference --update=none /bin/sh /lib/*/libpmix.so.2 \
            $(ldd probe /usr/bin/htmpirun /lib/*/libpmix.so.2 | grep -oP "\s\K/\S*" | sort -u) image
        touch image/etc/passwd image/etc/group image/etc/hosts
        apptainer --quiet build --mksquashfs-args -no-compression image.sif image' - "${@:2}"
    rm -r probe exchange image
    # shellcheck disable=SC2034 # the programs that `submit` transfers
    PROGRAM_NAMES=()
}

run_lines() {
    printf '%s\n' 'output = out.$(Node)' 'error = err.$(Node)' 'request_memory = 1GB' "$@" >job.sub
    grep -q '^queue' job.sub || echo queue >>job.sub
    submit_file job.sub
    PATIENCE=120 wait_job
    assert_exit 0
    assert_empty err.0
}

assert_slots_share_memory() { # RANKS
    assert_ranks "length == $1 and all(.size == $1 and .shared_size == 2)"
    assert_ranks 'all(.env.APPTAINER_NAME == "image.sif")'
}

@test "the include runs a job in its container_image, on two hosts" {
    build_image ompi4 /opt/ompi4
    run_lines 'include : /usr/share/htmpirun/htmpirun.sub' 'container_image = image.sif' \
        'arguments = /opt/probe' 'request_cpus = 2' "$(nodes_on ep1 ep1 ep2)"
    assert_slots_share_memory 6
    assert_ranks 'map(.host) | unique | length == 2'
    assert_no_leftovers
}

@test "so does the template, with an image whose MPI has no mpirun" {
    build_image mpich "$(on ap sh -c 'echo /usr/lib/*/ucx')"
    run_lines 'use template : MPI(2, 2)' 'container_image = image.sif' 'arguments = /opt/probe'
    assert_slots_share_memory 4
}

@test "a gang runs in the container universe" {
    build_image ompi4 /opt/ompi4
    printf '%s\n' 'include : /usr/share/htmpirun/gang.sub' 'container_image = image.sif' \
        'arguments = /opt/probe' 'request_cpus = 2' 'request_memory = 1GB' \
        'output = out.$(Process)' 'error = err.$(Process)' 'queue 2' >job.sub
    submit_file job.sub
    PATIENCE=120 wait_event 005 2
    assert_lacks log 'return value [1-9]'
    assert_slots_share_memory 4
}

@test "under SINGULARITY_JOB, ranks share memory within each slot of a host, and talk between them" {
    local launch job=('request_cpus = 2' 'transfer_executable = true' "$(nodes_on ep1 ep1)")
    build_image ompi4 /opt/ompi4
    cp image.sif "$SHARED"
    pool_config execute 'SINGULARITY_JOB = true' 'SINGULARITY_IMAGE_EXPR = "/shared/image.sif"'
    for launch in mpirun direct; do
        run_job "arguments = --launch $launch --report /opt/exchange" "${job[@]}"
        assert_exit 0
        assert_ranks '.[0] | .window_size == 2 and .shared_files > 0'
    done
}

# The session stays outside the container, which has a /dev/shm of its own. The job has one slot, since
# HTCondor refuses condor_ssh_to_job under WantParallelScheduling.
@test "--job reaches a launcher in a container_image" {
    build_image ompi4 /opt/ompi4
    allow_ssh
    pool_config execute 'STARTER_INITIAL_UPDATE_INTERVAL = 1'
    echo 'until [ -e finished ]; do :; done' >hold.sh
    printf '%s\n' 'executable = /usr/bin/htmpirun' 'transfer_executable = true' 'container_image = image.sif' \
        'arguments = --mpi none --script hold.sh' 'transfer_input_files = hold.sh' \
        'should_transfer_files = yes' 'request_memory = 1GB' queue >job.sub
    submit_file job.sub
    wait_for as_user htmpirun --job "$JOB" --status
    as_user htmpirun --job "$JOB" sh -c 'echo "$APPTAINER_NAME"' >out
    assert_has out image.sif
}
