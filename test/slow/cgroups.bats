#!/usr/bin/env bats
# Jobs under real cgroups and ASSIGN_CPU_AFFINITY, on the pool of test/rig/guest-pool. Its two slots
# have 2 CPUs and 600 MB each.
# shellcheck disable=SC2016 # for the guest's shell

# shellcheck source=test/support/common.bash
source "$BATS_TEST_DIRNAME/../support/common.bash"

export GUEST_STATE=$BATS_FILE_TMPDIR/guest GUEST_LIFE=3600 PATIENCE=1200

can_have_guest() {
    ((EUID == 0)) && type qemu-system-x86_64 busybox cpio apt-get dpkg debootstrap
}

setup_file() {
    can_have_guest &>/dev/null || return 0
    local files=$GUEST_STATE/files root
    root=$("$TOP/test/rig/root")
    MAKEFLAGS='' make -s -C "$TOP" -o all install BUILD="$BUILD" prefix=/usr DESTDIR="$files"
    chroot "$root" env OMPI_CC=gcc sh -c 'mpicc -D_GNU_SOURCE -x c -o /tmp/probe.$$ - &&
        cat /tmp/probe.$$ && rm /tmp/probe.$$' <"$TOP/test/programs/probe.c" >"$files/usr/bin/probe"
    chmod +x "$files/usr/bin/probe"
    "$TOP/test/rig/guest" up 3>&-
    "$TOP/test/rig/guest-pool" up "$files" 'ASSIGN_CPU_AFFINITY = true' 'NUM_SLOTS_TYPE_1 = 2' \
        'SLOT_TYPE_1 = cpus=2, memory=600' 'SLOT_TYPE_1_PARTITIONABLE = false' \
        'NEGOTIATOR_INTERVAL = 10' 'SCHEDD_INTERVAL = 10' 'PERIODIC_EXPR_INTERVAL = 10'
}

teardown_file() {
    "$TOP/test/rig/guest" down
}

setup() {
    need "the guest's pool takes root, QEMU, BusyBox, cpio and a kernel from apt" can_have_guest
    install -d -m 777 "$GUEST_STATE/$BATS_TEST_NUMBER"
    cd "$GUEST_STATE/$BATS_TEST_NUMBER" || return
}

teardown() {
    [[ -n ${BATS_TEST_COMPLETED:-}${BATS_TEST_SKIPPED:-} ]] || tail -n 60 log err.*
}

as_user() {
    "$TOP/test/rig/guest-pool" user "$@"
}

has_ended() {
    grep -qE '^0(05|12) ' log || ! sleep 1
}

# The last rank, which is on node 1, fills so much memory. Then all run the probe.
run_job() { # MEGABYTES
    echo 'export SLOT_CPUS=$(taskset -cp $$ | sed "s/.* //")' >setup.sh
    install /dev/stdin rank <<SCRIPT
#!/bin/sh
[ \$HTMPI_RANK != 3 ] || dd if=/dev/zero of=/dev/null bs=$1M count=1 status=none
export GROUP=\$(cut -d: -f3 /proc/self/cgroup)
PEAK=\$(cat /sys/fs/cgroup\$GROUP/memory.peak) exec probe
SCRIPT
    printf '%s\n' 'include : /usr/share/htmpirun/htmpirun.sub' 'arguments = --setup setup.sh ./rank' \
        'machine_count = 2' 'request_cpus = 2' 'request_memory = 600' 'should_transfer_files = yes' \
        'transfer_input_files = setup.sh, rank' 'environment = OMPI_MCA_mpi_yield_when_idle=1' \
        'output = out.$(Node)' 'error = err.$(Node)' 'log = log' queue >job.sub
    as_user condor_submit job.sub
    wait_for has_ended
}

assert_ranks() {
    assert_json "$GUEST_STATE/1/out.0" "length == 4 and ($1)"
}

@test "ranks share memory across slots, yet each is in its own slot's cgroup, and is charged to it" {
    run_job 350
    assert_has log 'Normal termination \(return value 0\)'
    assert_ranks 'all(.shared_size == 4)'
    assert_ranks 'all(.env | ._CONDOR_SLOT as $slot | .GROUP | contains("htcondor") and contains($slot))'
    assert_ranks 'map(.env.GROUP) | .[0] == .[1] and .[2] == .[3] and .[0] != .[2]'
    assert_ranks 'map(.env.PEAK | tonumber / 1048576 >= 350) | .[3] and (.[0] or .[1] | not)'
}

@test "in that job, the ranks of a slot divide the CPUs that HTCondor has assigned to it" {
    assert_ranks 'group_by(.env._CONDOR_SLOT) | length == 2 and
        all((map(.cpus[]) | sort | join(",")) == .[0].env.SLOT_CPUS and all(.cpus | length == 1))'
}

@test "a job that outgrows its memory runs once, and is held with the slot and the figures" {
    run_job 900
    assert_has log '^012 '
    as_user condor_q -af NumShadowStarts HoldReason >held
    assert_has held '^1 .*slot[12]@guest.*memory limit of 600 megabytes. Peak usage: [0-9]+ megabytes'
}
