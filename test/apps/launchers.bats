#!/usr/bin/env bats
# Other people's launchers in a script, as their own manuals have them typed, on two hosts.
# shellcheck disable=SC2016 # the dollars of the scripts

load ../pool/helpers

setup_file() {
    ! can_have_pool || "$TOP/test/rig/root" apps
    pool_gpus execute 2
    pool_up ep1 ep2
    vary_sandboxes ep2
}

run_script() { # LINE...; the script is on standard input
    cat >steps
    transfer steps
    PATIENCE=300 run_job 'arguments = --script steps' 'request_cpus = 2' "$@" "$(nodes_on ep1 ep2)"
    assert_exit 0
    assert_no_leftovers
}

needs() {
    need "it comes from conda-forge, which takes micromamba" on ap test -d "$1"
}

@test "torchrun, started once on each node, has all of that node's GPUs for its workers" {
    needs /opt/pytorch
    cat >work.py <<'PYTHON'
import os, socket, torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor([dist.get_rank() + 1])
dist.all_reduce(total)
gpus = os.environ["CUDA_VISIBLE_DEVICES"].split(",")
os.write(1, f"{socket.gethostname()[:3]} {os.environ['LOCAL_RANK']} {len(gpus)} {total.item()}\n".encode())
dist.destroy_process_group()
PYTHON
    transfer work.py
    run_script 'request_gpus = 2' <<'SCRIPT'
set -e
export PATH=$PATH:/opt/pytorch/bin
for mpirun in mpirun /usr/bin/mpirun; do
    $mpirun -npernode 1 torchrun --nnodes $HTMPI_JOB_NODES --nproc-per-node $((HTMPI_JOB_GPUS / HTMPI_JOB_NODES)) \
        --rdzv-backend c10d --rdzv-endpoint "$(hostname):29500" work.py | sort
done
SCRIPT
    assert_equal "$(xargs <out.0)" "$(echo ep{1,2}' '{0,1}' 2 10' ep{1,2}' '{0,1}' 2 10')"
    echo "# $(on ap /opt/pytorch/bin/python3 -c 'import torch; print("PyTorch", torch.__version__)')" >&3
}

ray_cluster() { # how the head and the worker are started
    needs /opt/ray
    cat >work.py <<'PYTHON'
import socket, time, ray
ray.init(address="auto", _node_ip_address=socket.gethostbyname(socket.gethostname()))
while len(ray.nodes()) < 2:
    time.sleep(0.1)
where = ray.remote(lambda: socket.gethostname()[:3])
names = [ray.get(where.options(resources={"node:" + node["NodeManagerAddress"]: 0.01}).remote()) for node in ray.nodes()]
print(*sorted(names), int(ray.cluster_resources()["CPU"]))
PYTHON
    transfer work.py
    run_script 'environment = RAY_USAGE_STATS_ENABLED=0' <<SCRIPT
set -e
export PATH=/opt/ray/bin:\$PATH RAY_TMPDIR=/dev/shm
IFS=, read -r head worker <<<"\$HTMPI_JOB_HOSTS"
address() { getent hosts "\$1" | cut -d ' ' -f 1; }
common='--num-cpus 2 --object-store-memory 100000000'
start_head="ray start --head --node-ip-address=\$(address \$head) --port=6379 --include-dashboard=false \$common"
start_worker="ray start --address \$(address \$head):6379 --node-ip-address=\$(address \$worker) \$common"
{ $1
} >&2
until [ -e /dev/shm/ray/ray_current_cluster ]; do sleep 0.2; done
python3 work.py
SCRIPT
    assert_equal "$(tail -n 1 out.0)" 'ep1 ep2 4'
    assert_has log 'what it left running was ended'
}

@test "Ray's recipe for a batch cluster works, with its services in the background" {
    ray_cluster 'mpirun -np 1 -H $head $start_head --block & sleep 10; mpirun -np 1 -H $worker $start_worker --block &'
    echo "# $(on ap /opt/ray/bin/ray --version)" >&3
}

@test "so does the one in which Ray detaches itself" {
    ray_cluster '$start_head; ssh $worker $start_worker'
}

@test "GNU parallel, pdsh and rsync reach the job's nodes" {
    run_script <<'SCRIPT'
set -e
parallel --will-cite --nonall -S "$HTMPI_JOB_HOSTS" hostname -s | sort
seq 8 | parallel --will-cite -j 1 -S "$HTMPI_JOB_HOSTS" --workdir . 'hostname -s >result.{}; sleep 0.5'
sort -u result.?
PDSH_RCMD_TYPE=ssh pdsh -S -N -w "$HTMPI_JOB_HOSTS" 'echo $_CONDOR_PROCNO' | sort
head -c 20000000 /dev/urandom >data
rsync data "ep2:$(ssh ep2 'echo $TMPDIR')/copy"
ssh ep2 'cmp data $TMPDIR/copy && echo same'
SCRIPT
    assert_equal "$(xargs <out.0)" 'ep1 ep2 ep1 ep2 0 1 same'
}

@test "a tcsh script that sets its own PATH gets the real mpirun, on both hosts" {
    run_script <<'SCRIPT'
#!/bin/tcsh -f
setenv PATH /usr/bin:/bin
mpirun hostname -s | sort
SCRIPT
    assert_equal "$(xargs <out.0)" 'ep1 ep1 ep2 ep2'
}

@test "Intel MPI's own mpiexec spans the job" {
    needs /opt/impi
    run_script 'request_gpus = 1' <<'SCRIPT'
export A=set
/opt/impi/bin/mpiexec.hydra -genvnone sh -c 'echo $PMI_RANK $_CONDOR_PROCNO $A' | sort
SCRIPT
    assert_equal "$(xargs <out.0)" '0 0 set 1 0 set 2 1 set 3 1 set'
}
