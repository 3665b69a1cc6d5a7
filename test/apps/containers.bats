#!/usr/bin/env bats
# Apptainer's containers that bring their MPI, on hosts whose default is another, or that have none.
# shellcheck disable=SC2016 # the dollars of the hosts' shells

load ../pool/helpers
load apptainer

setup_file() {
    ! can_have_pool || "$TOP/test/rig/root" apps
    pool_boot ep1 ep2
    pool_start
}

remove_mpis() {
    local host
    for host in ep1 ep2; do
        on "$host" sh -c 'cd /usr; rm -rf bin/mpi* bin/prte* bin/hydra* lib/*/libmpi* lib/*/libopen-pal* \
            lib/*/openmpi /opt/mpich; mkdir -p /nothing; for mpi in ompi4 mpich4 mpich5 impi mvapich; do
            mount --bind /nothing /opt/$mpi; done'
    done
}

# Runs the probe and the exchange from an image that has them, and all that they load from FOLDERs.
runs_in_image() { # MPI DEFAULT FOLDER...
    need "Apptainer comes from conda-forge, which takes micromamba" on ap test -d /opt/apptainer
    use_mpi "$1"
    program exchange misbehave
    pool_config all 'OPENMPI_INSTALL_PATH =' 'TEST_MPI_CHOICE ='
    install_apptainer
    # shellcheck disable=SC2016 # for the host's shell
    as_user sh -ec 'mkdir -p image/opt image/etc
        cp probe exchange misbehave image/opt
        cp --parents --archive "$@" image
        cp --parents --dereference --update=none /bin/sh $(ldd probe | grep -o "/[^ ]*") image
        touch image/etc/passwd image/etc/group image/etc/hosts
        apptainer --quiet build image.sif image' - "${@:3}"
    printf '#!/bin/sh\napptainer --silent exec --cleanenv "$@"\n' | install /dev/stdin enter
    transfer image.sif enter
    if [[ $2 == none ]]; then
        remove_mpis
    else
        pool_config all "OPENMPI_INSTALL_PATH = $2"
    fi
    local job=('request_cpus = 2' 'request_memory = 1GB' "$(nodes_on ep1 ep1 ep2)")
    for command in 'apptainer --silent exec'{,' --cleanenv'} ./enter; do
        run_job "arguments = $command image.sif /opt/probe" "${job[@]}"
        assert_exit 0
        assert_ranks 'length == 6 and all(.size == 6 and .shared_size >= 2 and .env.APPTAINER_NAME == "image.sif")'
        assert_ranks 'all(.env.HTMPI_RANK == (.rank | tostring) and .env.OMP_NUM_THREADS == "1")'
        sed -i '/mca_btl_openib: librdmacm/d' err.0 # the image lacks that library
        assert_empty err.0
    done
    run_job 'arguments = apptainer --silent exec image.sif /opt/misbehave 4 abort 42' "${job[@]}"
    assert_exit 42
    run_job 'arguments = apptainer --silent exec image.sif /opt/exchange' "${job[@]}"
    assert_exit 0
    assert_no_leftovers
}

@test "Open MPI 4.1 runs from an image on hosts of Open MPI 5, with shared memory across the slots of a host" {
    runs_in_image ompi4 /usr /opt/ompi4
    assert_ranks '.[0] | .window_size == 4 and .shared_files > 0'
}

@test "so does Open MPI 5, on hosts of Open MPI 4.1" {
    runs_in_image ompi5-ucx /opt/ompi4 /opt/ompi5-ucx
    assert_ranks '.[0] | .window_size == 4 and .shared_files > 0'
}

@test "MPICH 4 runs from an image on hosts of Open MPI 4.1, with shared memory within a slot" {
    runs_in_image mpich4 /opt/ompi4 /opt/mpich4
    assert_ranks '.[0] | .window_size == 2'
}

@test "so does MPICH 5, on hosts of Open MPI 5" {
    runs_in_image mpich5 /usr /opt/mpich5
    assert_ranks '.[0] | .window_size == 2'
}

# These two come last, since the hosts do not get their MPIs back.
@test "Open MPI runs from an image on hosts without any MPI" {
    runs_in_image ompi4 none /opt/ompi4
}

@test "so does MPICH" {
    runs_in_image mpich none "$(on ap sh -c 'echo /usr/lib/*/ucx')"
}
