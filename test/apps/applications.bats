#!/usr/bin/env bats
# Programs that others wrote, run from examples/applications. Each test prints its program's version,
# for docs/applications.md.

load ../pool/helpers
load apptainer

setup_file() {
    ! can_have_pool || "$TOP/test/rig/root" apps
    pool_up
    pool_install
}

thermodynamics() {
    sed -n '/^ *Step /,/^Loop time/{/^Loop time/!p}' "$1"
}

use_launch() {
    pool_config all "TEST_LAUNCH = HTMPI_LAUNCH=$1 HTMPI_REPORT=1"
}

@test "LAMMPS gives the same trajectory under both launches as under plain mpirun" {
    use_launch direct
    run_application lammps ep1 ep1 ep2
    assert_has "mpi.$JOB.0.err" '^launch: direct'
    mv log.lammps direct.lammps
    use_launch mpirun
    run_application lammps ep1 ep1 ep2
    assert_has log.lammps 'on 6 procs for 200 steps with 2048 atoms'
    plain_mpirun -n 6 lmp -in argon.in -log plain.lammps
    assert_has <(thermodynamics log.lammps) '^ +200 '
    assert_equal "$(thermodynamics log.lammps)" "$(thermodynamics plain.lammps)"
    assert_equal "$(thermodynamics direct.lammps)" "$(thermodynamics plain.lammps)"
    echo "# $(head -n 1 log.lammps)" >&3
}

@test "GROMACS gives the same results in sandboxes as in a shared folder, and under both launches" {
    use_launch direct
    PATIENCE=600 run_application gromacs ep1 ep2
    assert_has "mpi.$JOB.0.err" '^launch: direct'
    assert_has "mpi.$JOB.0.err" '^files: live'
    mv results direct
    pool_config all 'TEST_LAUNCH ='
    PATIENCE=600 run_application gromacs ep1 ep2
    assert_lacks "mpi.$JOB.0.err" '^htmpirun'
    assert_has "mpi.$JOB.0.err" 'Using 4 MPI processes'
    assert_has "mpi.$JOB.0.err" 'Using 2 OpenMP threads per MPI process'
    install -d -m 777 "$SHARED/gromacs"
    cp gromacs.sh water.mdp "$SHARED/gromacs"
    sed -i '/^transfer_.*_files/d; s|^request_cpus.*|&\nshould_transfer_files = no\ninitialdir = /shared/gromacs|' job.sub
    sed -i 's/^requirements = .*/& \&\& TARGET.FileSystemDomain =!= undefined/' job.sub
    submit_file job.sub -append "log = /home/user/$BATS_TEST_NUMBER/log"
    PATIENCE=600 wait_job
    assert_exit 0
    for run in whole first second; do
        assert_equal "$(grep -vc '^[#@]' results/$run.xvg)" 11
        diff <(grep -v '^#' results/$run.xvg) <(grep -v '^#' "$SHARED/gromacs/results/$run.xvg")
        diff <(grep -v '^#' results/$run.xvg) <(grep -v '^#' direct/$run.xvg)
    done
    echo "# $(grep -m 1 -o 'GROMACS - gmx mdrun.*[0-9]' "mpi.$JOB.0.err")" >&3
}

@test "PyTorch reduces over gloo between two hosts, without MPI" {
    need "PyTorch comes from conda-forge, which takes micromamba" on ap test -d /opt/pytorch
    PATIENCE=180 run_application pytorch ep1 ep2
    assert_equal "$(sort out.0)" "$(printf 'rank %s.pool.test: 1 thread(s), sums [10]\n' \
        {0,1}' of 4 on ep1' {2,3}' of 4 on ep2')"
    echo "# $(on ap /opt/pytorch/bin/python3 -c 'import torch; print("PyTorch", torch.__version__)')" >&3
}

@test "PyTorch and two loader workers keep all of their rank's CPUs" {
    need "PyTorch comes from conda-forge, which takes micromamba" on ap test -d /opt/pytorch
    cat >workers.py <<'PYTHON'
import os, torch
torch.ones(500, 500) @ torch.ones(500, 500)
cpus = lambda batch=None: len(os.sched_getaffinity(0))
print(cpus(), *torch.utils.data.DataLoader(range(2), num_workers=2, collate_fn=cpus))
PYTHON
    transfer workers.py
    PATIENCE=180 run_job 'arguments = --mpi none --ranks-per-node 1 /opt/pytorch/bin/python3 workers.py' \
        'request_cpus = 2'
    assert_equal "$(cat out.0)" '2 2 2'
}

@test "Lightning trains on two hosts, without MPI" {
    need "Lightning comes from conda-forge, which takes micromamba" on ap test -d /opt/lightning
    PATIENCE=180 run_application lightning ep1 ep2
    assert_equal "$(grep ^rank out.0 | sort)" "$(printf 'rank %s.pool.test: slope 2.0, workers on [2] CPUs\n' \
        '0 on node 0, ep1' '1 on node 1, ep2')"
    echo "# Lightning $(on ap /opt/lightning/bin/python3 -c \
        'import pytorch_lightning as l; print(l.__version__)')" >&3
}

run_container() { # HOST...
    need "Apptainer comes from conda-forge, which takes micromamba" on ap test -d /opt/apptainer
    use_mpi ompi4
    install_apptainer
    build_probe_image
    run_application apptainer "$@"
    assert_ranks 'length == 4 and all(.env.APPTAINER_NAME == "image.sif")'
    assert_ranks 'all((.cpus | length) == 1 and .env.OMP_NUM_THREADS == "1")'
    assert_ranks 'all(.env.HTMPI_RANK == (.rank | tostring))'
    assert_ranks 'map(.cwd) | unique | length == 1'
    assert_no_leftovers
}

@test "a container as the program keeps its directory, binding and environment" {
    run_container ep1 ep2
    assert_ranks 'all(.shared_size == 2)'
    echo "# $(on ap apptainer --version)" >&3
}

@test "containers in two slots of one host share memory under the host's mpirun too" {
    pool_config all 'TEST_LAUNCH = HTMPI_REPORT=1'
    EDIT='s/--launch direct //' run_container ep1 ep1
    assert_has "mpi.$JOB.0.err" '^launch: mpirun'
    assert_ranks 'all(.shared_size == 4)'
}
