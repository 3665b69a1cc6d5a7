#!/usr/bin/env bats
# What sites used to fork openmpiscript for: set-up, steps, MPICH, and no MPI at all.
# shellcheck disable=SC2016 # HTCondor's and the scripts' dollars

load helpers
load running

setup_file() {
    pool_boot ep1 ep2
    pool_gpus execute 4
    pool_start
}

@test "each node unpacks an MPI of its own in --setup, and a slow one is waited for" {
    use_mpi ompi4
    pool_config all 'OPENMPI_INSTALL_PATH = /usr'
    on ap tar -C /opt --transform s/ompi4/mpi/ -cf "/home/user/${PWD##*/}/mpi.tar" ompi4/{bin,etc,lib,share}
    cat >env.sh <<'SETUP'
tar -xf mpi.tar
export PATH=$PWD/mpi/bin:$PATH LD_LIBRARY_PATH=$PWD/mpi/lib
[ "$_CONDOR_PROCNO" = 0 ] || until [ -e /shared/go ]; do sleep 0.1; done
touch /shared/go
SETUP
    transfer mpi.tar env.sh
    for host in ep1 ep2; do
        on "$host" mv /opt/ompi4 /opt/hidden
        defer on "$host" mv /opt/hidden /opt/ompi4
    done
    run_job 'arguments = --setup env.sh --report probe' "$(nodes_on ep1 ep2 ep2)"
    assert_exit 0
    assert_has err.0 'Open MPI 4.*/dir_[0-9]+/mpi/bin/mpirun'
    assert_ranks 'length == 3 and all(.env | (._CONDOR_MACHINE_AD | rtrimstr(".machine.ad")) as $own |
        .OPAL_PREFIX == $own + "mpi" and (.LD_LIBRARY_PATH | startswith($own)))'
    rm mpi.tar
}

@test "a --setup that fails on one node fails the job and names the node" {
    echo '[ "$_CONDOR_PROCNO" = 0 ] || { echo no such module; return 3; }' >env.sh
    transfer env.sh
    run_job 'arguments = --setup env.sh probe' "$(nodes_on ep1 ep2)"
    assert_failure 125 'node 1 \(ep2.pool.test\): --setup env.sh exited with status 3.*no such module'
}

@test "a script runs a pre-step and MPI steps with options of their own" {
    cat >steps.sh <<'STEPS'
set -e
htmpirun --ranks-per-node 1 --mpi none sh -c '[ $HTMPI_NODE = 0 ] || { mkdir case; echo "made on 1" >case/in.dat; }'
cd case
export PROBE_READ=in.dat
htmpirun ../probe >../first.json
htmpirun --threads-per-rank 2 --mca made_up yes -x EXTRA=1 ../probe >../second.json
htmpirun -n 2 --mpirun-arg --tag-output echo tagged
exit 3
STEPS
    transfer steps.sh
    run_job 'arguments = --script steps.sh' 'request_cpus = 2' "$(nodes_on ep1 ep2)"
    assert_exit 3
    assert_json first.json 'length == 4 and all(.file == "made on 1")'
    assert_json second.json 'length == 2 and
        all(.env | [.OMP_NUM_THREADS, .OMPI_MCA_made_up, .EXTRA] == ["2", "yes", "1"])'
    assert_has out.0 '^\[.*1\]<stdout>: ?tagged'
}

@test "a script's thread count is kept; the starter's own only where mpirun's count leaves room for it" {
    program hybrid
    echo 'export MKL_NUM_THREADS=3' >env.sh
    cat >steps.sh <<'STEPS'
show() { htmpirun "$@" sh -c 'echo $OMP_NUM_THREADS $MKL_NUM_THREADS $GOMAXPROCS' | uniq; }
echo $JULIA_NUM_THREADS.log
show
OMP_NUM_THREADS=3 show
show -x GOMAXPROCS=2
export OMP_NUM_THREADS=2
for count in 1 2 4; do
    mpirun -np $count ./hybrid | sed -n 's/^rank 0, thread 0 of \([0-9]*\).*/\1/p'
done
mpirun -np 1 printenv OMP_NUM_THREADS
ulimit -s unlimited; umask 077
htmpirun bash -c 'echo $(ulimit -s; umask)' | uniq
STEPS
    transfer env.sh steps.sh
    run_job 'arguments = --setup env.sh --script steps.sh' 'request_cpus = 2' "$(nodes_on ep1 ep2)"
    assert_exit 0
    assert_equal "$(paste -sd, out.0)" '2.log,1 3 1,3 3 1,1 3 2,2,2,1,2,unlimited 0077'
}

@test "a parallel job whose environment was stripped is refused, unless it has one node" {
    printf '#!/bin/sh\nexec env -i PATH=/usr/bin htmpirun ./probe\n' | install /dev/stdin strip
    for nodes in 'machine_count = 2' "$(nodes_on ep1 ep2)"; do
        run_job 'executable = strip' 'transfer_executable = true' "$WAIT_FOR_ALL" "$nodes"
        assert_equal "$(grep -c 'return value 125' log)" 3
        assert_has err.0 'is that of a parallel job, but _CONDOR_PROCNO is not set'
        assert_empty out.0 out.1
    done
    run_job 'executable = strip' 'transfer_executable = true' 'request_cpus = 3'
    assert_ranks 'length == 3'
}

@test "a program on PATH runs in a shared case directory" {
    mkdir -p "$SHARED"/{bin,case1}
    cp probe "$SHARED/bin/solver"
    run_job 'arguments = --wdir /shared/case1 solver' 'environment = "PATH=/shared/bin"' \
        "$(nodes_on ep1 ep2)"
    assert_exit 0
    assert_empty err.0
    assert_ranks 'length == 2 and all(.cwd == "/shared/case1")'
}

@test "MPICH is found on PATH, and its ranks stay in their slots" {
    use_mpi mpich
    program exchange
    pool_config all 'TEST_MPI_CHOICE =' 'OPENMPI_INSTALL_PATH = /usr/lib64/openmpi'
    echo 'PATH=/opt/mpich/bin:$PATH' >env.sh
    printf '%s\n' 'htmpirun --report probe && htmpirun exchange >exchange.json' >steps.sh
    transfer env.sh steps.sh
    run_job 'arguments = --setup env.sh --script steps.sh' 'request_cpus = 2' 'request_gpus = 2' \
        "$(nodes_on ep1 ep2 ep1)"
    assert_exit 0
    assert_has err.0 MPICH
    assert_ranks 'map(.env._CONDOR_PROCNO) == ["0", "0", "2", "2", "1", "1"]'
    assert_ranks 'all(.cwd == .env._CONDOR_SCRATCH_DIR and (.cpus | length) == 1)'
    assert_ranks 'map([.host, .env.CUDA_VISIBLE_DEVICES]) | unique | length == 6'
    assert_json exchange.json '.[0].size == 6'
    assert_no_leftovers
}

@test "--mpi mpich chooses it beside Open MPI, and slots that see one /dev/shm share memory" {
    use_mpi mpich
    program exchange
    pool_config all 'TEST_MPI_CHOICE =' 'MOUNT_PRIVATE_DEV_SHM = false'
    run_job 'arguments = --mpi mpich exchange' "$(nodes_on ep1 ep2 ep1)"
    assert_exit 0
    assert_ranks '.[0].window_size == 2'
    assert_no_leftovers
}

@test "two jobs without an MPI on one head host each meet at a port of their own" {
    cat >meet.py <<'PYTHON'
import json, os, socket, time
env = os.environ
port = int(env["MASTER_PORT"])
if env["RANK"] == "0":
    with socket.create_server(("", port)) as server:
        for _ in range(int(env["WORLD_SIZE"]) - 1):
            server.accept()
        open(f"/shared/met.{port}", "w")
        while sum(name.startswith("met.") for name in os.listdir("/shared")) < 2:
            time.sleep(0.05)
else:
    while socket.socket().connect_ex((env["MASTER_ADDR"], port)):
        time.sleep(0.05)
gpu = env["CUDA_VISIBLE_DEVICES"].split(",")[int(env["LOCAL_RANK"])]
print(json.dumps(dict(env, gpu=gpu, host=socket.gethostname())))
PYTHON
    transfer meet.py
    for job in a. b.; do
        PREFIX=$job submit 'arguments = --mpi none python3 meet.py' 'request_cpus = 2' \
            'request_gpus = 2' "$(nodes_on ep1 ep2)"
    done
    for job in a. b.; do
        PREFIX=$job wait_job
        PREFIX=$job assert_exit 0
    done
    cat ./?.out.0 >all
    assert_json all 'length == 8 and all(.WORLD_SIZE == "4" and .LOCAL_WORLD_SIZE == "2")'
    assert_json all '(map(.MASTER_PORT) | unique | length) == 2 and (map([.host, .gpu]) | unique | length) == 8'
}
