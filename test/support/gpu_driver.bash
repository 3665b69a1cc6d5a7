# For tests on the simulated NVIDIA driver. test/gpu-driver/machine.h describes it.

GPU_DRIVER=$BUILD/test/gpu-driver

# copy_driver FOLDER NAME...: of libcuda.so.1, libnvidia-ml.so.1 and runtime/libcudart.so.13.
copy_driver() {
    mkdir -p "$1"
    (cd "$GPU_DRIVER" && install -t "$1" "${@:2}")
}

has_real_gpu() {
    compgen -G '/proc/driver/nvidia/gpus/*' >/dev/null
}

# use_driver NAME...: for the rest of a system test.
use_driver() {
    ! has_real_gpu || skip "the simulated GPUs would be mixed up with this machine's real ones"
    copy_driver "$BATS_TEST_TMPDIR/lib" "$@"
    export LD_LIBRARY_PATH=$BATS_TEST_TMPDIR/lib
}

# install_driver HOST: on a host of the pool, as its administrator would. CUDA's runtime is in
# /opt/cuda, where the loader does not look. UCX tells hosts apart by their boot id.
install_driver() {
    copy_driver "$(pool root "$1")/usr/lib" libcuda.so.1 libnvidia-ml.so.1
    copy_driver "$(pool root "$1")/opt/cuda" runtime/libcudart.so.13
    on "$1" sh -ec 'mount -t tmpfs driver /proc/driver; mkdir /proc/driver/nvidia
        echo simulated >/proc/driver/nvidia/version
        cat /proc/sys/kernel/random/uuid >/run/boot_id
        mount --bind /run/boot_id /proc/sys/kernel/random/boot_id'
}
