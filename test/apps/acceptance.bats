#!/usr/bin/env bats
# A rehearsal of the bundle for GPU hosts. It runs in a root with only BusyBox and glibc, and no
# network. The driver is the simulated one, without CUDA's runtime, and its files are made up.
# shellcheck disable=SC2016 # the table has backquotes

load ../support/common
load ../support/gpu_driver

can_rehearse() {
    ((EUID == 0)) && command -v micromamba && command -v busybox && ! has_real_gpu
}

setup_file() {
    export BARE=$BATS_FILE_TMPDIR/root
    local libc minor=0 id
    can_rehearse >/dev/null || return 0
    "$TOP/test/gpu/pack" "$HTMPIRUN" "$BUILD/htmpirun-gpu.tar.gz"
    mkdir -p "$BARE"/{bin,dev/{shm,pts},etc,proc,sys,tmp,driver/nvidia,'a site'}
    tar -xzf "$BUILD/htmpirun-gpu.tar.gz" -C "$BARE/a site"
    install "$(command -v busybox)" "$BARE/bin"
    chroot "$BARE" /bin/busybox --install -s /bin
    libc=$(ldd "$HTMPIRUN" | awk '/libc.so/ {print $3}')
    cp -L --parents "${libc%/*}"/lib{c.so.6,m.so.6,dl.so.2,pthread.so.0,rt.so.1,util.so.1} \
        "$(ldd "$HTMPIRUN" | awk '/ld-linux/ {print $1}')" "$BARE"
    copy_driver "$BARE${libc%/*}" libcuda.so.1 libnvidia-ml.so.1
    echo 'root:x:0:0::/tmp:/bin/sh' >"$BARE/etc/passwd"
    for id in a0 b1 c2 d3; do
        printf '%s: \t %s\n' 'GPU UUID' "GPU-${id}223334-4445-5667-899a-abbccddeeff0" \
            'Bus Location' "0000:4$minor:00.0" 'Device Minor' $minor Model "simulated $id" |
            install -D /dev/stdin "$BARE/driver/nvidia/gpus/0000:4$minor:00.0/information"
        touch "$BARE/dev/nvidia$((minor++))"
    done
    echo simulated >"$BARE/driver/nvidia/version"
    touch "$BARE"/dev/{null,zero,urandom}
    ln -s pts/ptmx "$BARE/dev/ptmx"
}

setup() {
    need "it takes root, micromamba, BusyBox and no real GPU" can_rehearse
    cd "$BATS_TEST_TMPDIR" || return
}

teardown() {
    [[ -n ${BATS_TEST_COMPLETED:-}${BATS_TEST_SKIPPED:-} ]] || tail -n 20 table "$BARE/tmp/log"
    run_deferred
}

accept() { # STATUS VARIABLE...
    local status=0
    # shellcheck disable=SC2016 # for the inner shell
    unshare --mount --net --pid --fork --kill-child sh -ec 'ip link set lo up; mount --bind "$0" "$0"; cd "$0"
        mount -t proc proc proc; mount --bind driver proc/driver; mount -t sysfs -r sysfs sys
        mount -t tmpfs shm dev/shm; mount -t devpts -o ptmxmode=666 pts dev/pts
        for name in null zero urandom; do mount --bind /dev/$name dev/$name; done
        for name in dev/nvidia?; do mount --bind /dev/null $name; done
        exec chroot . "$@"' "$BARE" /bin/env -i PATH=/bin OMPI_MCA_mpi_yield_when_idle=1 "${@:2}" \
        '/a site/htmpirun-gpu/accept' /tmp/log >table 2>&1 || status=$?
    assert_equal "$status" "$1"
}

# One letter for each row: passed, skipped or Failed.
results() {
    awk -F ' *[|] *' '$3 ~ /^(passed|skipped|FAILED)$/ {printf "%.1s", $3}' table
}

@test "the bundle passes in a bare root, where UCX moves its buffers directly" {
    accept 0
    assert_has table '^GPUs: 4 x simulated'
    assert_equal "$(results)" pppppppppsspppppp
    assert_has table '^\| `--check` .* within a slot: direct, in 6 pairs'
    assert_has table 'gpudirect off.* within a slot: through host memory, in 6 pairs'
    assert_has table 'Device pointers .* through UCX \(by CUDA IPC within a slot\)'
    sed 's/^/# /' table >&3
}

@test "with one GPU, two ranks share it" {
    accept 0 CUDA_VISIBLE_DEVICES=GPU-b1223334
    assert_has table '^GPUs: 1 x '
    assert_has table 'check.* passed .* 2 of 2 arrived intact; within a slot: direct'
    assert_equal "$(results)" pspppppppssspppsp
}

@test "GPUs of which only some are peers pass too" {
    accept 0 SIM_GPU=islands
    assert_has table 'check.* direct in 2 of 6 pairs'
}

@test "a rank on the wrong GPU fails" {
    accept 1 HTMPI_X=SIM_GPU=wrong-gpu
    assert_has table 'planned GPU alone \| FAILED'
}

@test "a bad copy between GPUs fails" {
    accept 1 SIM_GPU=corrupt
    assert_has table '^\| `--check` \| FAILED'
    assert_has table 'Device pointers .* FAILED'
}

@test "a driver that breaks an assumed rule fails that row alone" {
    accept 1 SIM_GPU=any-shm
    assert_equal "$(results)" pppppppppssppFppp
}

@test "without the driver's files, only finding the GPUs fails" {
    mv "$BARE"/driver/{nvidia,hidden}
    defer mv "$BARE"/driver/{hidden,nvidia}
    accept 1
    assert_equal "$(results)" ppFppppppsspppppp
}

@test "without a GPU nothing passes" {
    accept 2 CUDA_VISIBLE_DEVICES=
    assert_has table 'nothing was tested'
}
