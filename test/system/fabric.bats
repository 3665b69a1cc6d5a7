#!/usr/bin/env bats
# What a node learns of its fabric, through the whole launcher. A made-up /sys/class/infiniband
# stands in for an adapter, so nothing here opens one.
# shellcheck disable=SC2016 # for inner shells

load helpers

can_mount() {
    unshare --mount --net mount -t tmpfs none /sys/class
}

# with_adapter NAME COMMAND...: runs it where the host has that adapter, with one active port.
with_adapter() {
    need "a made-up adapter takes a mount namespace, and so root" can_mount
    unshare --mount --net sh -ec 'ip link set lo up
        mount -t tmpfs none /sys/class
        mkdir -p /sys/class/net "/sys/class/infiniband/$0/ports/1"
        echo "4: ACTIVE" >"/sys/class/infiniband/$0/ports/1/state"
        exec timeout 60 "$@"' "$@"
}

@test "ranks can lock as much memory as the hard limit allows, unless --setup lowers that" {
    assert_equal "$(ulimit -l 64 && ulimit -Sl 16 && htmpirun -n 1 bash -c 'ulimit -l')" 64
    echo 'ulimit -Sl 32' >env.sh
    assert_equal "$(ulimit -l 64 && htmpirun --setup env.sh -n 1 bash -c 'ulimit -l')" 32
}

@test "an active port and little locked memory give a warning that names the cure" {
    ulimit -l 64
    with_adapter mlx5_0 "$HTMPIRUN" -n 1 --mca pml ucx true 2>err
    assert_has err '^htmpirun: .*locked memory \(ulimit -l\) is limited to 64 KiB.*LimitMEMLOCK=infinity'
}

@test "--check fails where the report has RDMA and the memory for it cannot be locked" {
    ulimit -l 64
    run -1 with_adapter mlx5_0 setpriv --bounding-set -ipc_lock "$HTMPIRUN" --check -n 1 \
        --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any
    [[ $output == *"locked memory: 64 KiB a rank"*"FAILED: rank 0 "*"cannot lock the 128 MiB"* ]]
}

@test "UCX is judged where the MPI's run path finds it, and not in the MPI's own folder" {
    local component=mpi/lib/openmpi/mca_pml_ucx.so
    mkdir -p mpi/{bin,lib/openmpi} far/ucx
    echo 'orte_submit_init' | install /dev/stdin mpi/bin/orterun
    ln -s orterun mpi/bin/mpirun
    install /dev/null mpi/bin/orted
    touch mpi/lib/openmpi/mca_btl_smcuda.so
    cc -shared -o far/ucx/libuct_cuda.so.0 -x c /dev/null
    cc -shared -o far/libucp.so.0 -Wl,-soname,libucp.so.0 -x c /dev/null
    cp far/libucp.so.0 mpi/lib/
    missing() {
        run -125 htmpirun --mpi-prefix "$PWD/mpi" --dry-run --gpus GPU-aa,GPU-bb \
            --mca pml ucx --gpudirect require
    }

    cc -shared -o "$component" -Wl,--no-as-needed far/libucp.so.0
    missing
    [[ $output == *"no UCX with CUDA support"* ]]
    cc -shared -o "$component" -Wl,--no-as-needed,--disable-new-dtags,-rpath,"$PWD/far" far/libucp.so.0
    missing
    [[ $output == *"no NVIDIA driver"* && $output != *"no UCX"* ]]
}
