#!/usr/bin/env bats
# Others' libraries share files between two hosts that have no folder in common, under the default
# --files. applications.bats does the same with GROMACS, and mpi4py_suite.bats with MPI-IO's tests.
# shellcheck disable=SC2016 # the dollars of the jobs' shells

load ../pool/helpers
load apptainer

setup_file() {
    ! can_have_pool || "$TOP/test/rig/root" apps
    pool_up
    vary_sandboxes ep2
}

run_live() { # ARGUMENTS [LINE...]
    PATIENCE=600 run_job "arguments = $1" 'request_cpus = 2' 'request_memory = 2GB' \
        'environment = HTMPI_REPORT=1' "${@:2}" "$(nodes_on ep1 ep2)"
    assert_exit 0
    assert_has err.0 '^files: live'
}

# Each of the FILES must have been read back right by all four ranks, and have come home.
shares() { # ARGUMENTS FILE...
    local file
    cp "$BATS_TEST_DIRNAME/one_directory/libraries.py" .
    transfer libraries.py
    run_live "${PYTHON:-python3} libraries.py $1"
    assert_equal "$(cat out.0)" "$(printf '%s equal\n' "${@:2}")"
    for file in "${@:2}"; do
        [[ -s $file ]] || fail "$file did not come home"
    done
}

use_conda_mpich() {
    need "MPICH's HDF5 comes from conda-forge, which takes micromamba" on ap test -d /opt/mpich-io
    pool_config all 'TEST_MPI_CHOICE = HTMPI_MPI_PREFIX=/opt/mpich-io'
    PYTHON=/opt/mpich-io/bin/python3
}

shares_hdf5() {
    shares hdf5 {rows,columns,collective,compressed,filled,growing}.h5
    as_user "${PYTHON:-python3}" -c 'import glob, h5py
assert all(list(h5py.File(name)["a"][:].flat) == list(range(2400)) for name in glob.glob("*.h5"))'
}

@test "parallel HDF5 writes right under Open MPI" {
    shares_hdf5
}

@test "parallel HDF5 writes right under MPICH" {
    use_conda_mpich
    shares_hdf5
}

@test "parallel NetCDF writes right under Open MPI" {
    shares 'netcdf libnetcdf_mpi.so.22 hdf5' hdf5.nc
    shares 'netcdf libnetcdf_pnetcdf.so.22 cdf2 cdf5' cdf{2,5}.nc
}

@test "parallel NetCDF writes right under MPICH" {
    use_conda_mpich
    shares 'netcdf /opt/mpich-io/lib/libnetcdf.so hdf5 cdf2 cdf5' {hdf5,cdf2,cdf5}.nc
}

@test "an HDF5 file that one rank has closed can be opened at once on another host, 200 times" {
    shares handed-on serial.h5
}

@test "ranks of two hosts write their parts of each page of a numpy.memmap" {
    shares memmap map.npy
}

@test "torch.distributed.checkpoint loads on each host what both have saved" {
    need "PyTorch comes from conda-forge, which takes micromamba" on ap test -d /opt/pytorch
    cp "$BATS_TEST_DIRNAME/one_directory/checkpoint.py" .
    transfer checkpoint.py
    run_live '--mpi none /opt/pytorch/bin/python3 checkpoint.py' 'transfer_output_files = saved'
    assert_equal "$(grep -c '^equal' out.0)" 4
    assert_equal "$(echo saved/*)" "$(echo saved/__{0..3}_0.distcp)"
}

@test "containers in two slots of each host have the directory bound, and share memory" {
    need "Apptainer comes from conda-forge, which takes micromamba" on ap test -d /opt/apptainer
    use_mpi ompi4
    install_apptainer
    build_probe_image
    cat >job.sh <<'SCRIPT'
htmpirun apptainer --silent exec -B "$PWD" image.sif sh -c 'echo $HTMPI_RANK >>ranks; exec /opt/a.out'
SCRIPT
    transfer image.sif job.sh
    PATIENCE=600 run_job 'arguments = --report --script job.sh' 'request_memory = 1GB' \
        "$(nodes_on ep1 ep1 ep2 ep2)"
    assert_exit 0
    assert_has err.0 '^files: live'
    assert_ranks 'length == 4 and all(.shared_size == 2 and .env.APPTAINER_NAME == "image.sif")'
    assert_ranks 'map(.cwd) | unique | length == 1'
    assert_equal "$(sort ranks)" "$(seq 0 3)"
    assert_no_leftovers
}
