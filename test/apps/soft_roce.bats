#!/usr/bin/env bats
# A real verbs job, through libfabric, on the Soft-RoCE adapter of the guest's kernel. Both ranks are
# on the one guest, and run as a user who is held to the limit on locked memory.
# shellcheck disable=SC2016 # for the guest's shell

# shellcheck source=test/support/common.bash
source "$BATS_TEST_DIRNAME/../support/common.bash"

export GUEST_STATE=$BATS_FILE_TMPDIR/guest

has_tools() {
    PATH=$PATH:/usr/sbin type qemu-system-x86_64 busybox cpio apt-get dpkg rdma &&
        ompi_info | grep 'mtl: ofi'
}

guest() {
    "$TOP/test/rig/guest" run "$@"
}

setup_file() {
    has_tools &>/dev/null || return 0
    "$TOP/test/rig/guest" up
    guest sh -ec 'ip link add eth9 up type dummy
        ip address add 10.99.0.1/24 dev eth9
        rdma link add rxe0 type rxe netdev eth9
        install -d -m 777 /run/user
        install "$@" /run/user' - "$HTMPIRUN" "$BUILD/test/programs/exchange"
}

teardown_file() {
    "$TOP/test/rig/guest" down
}

setup() {
    need "Soft-RoCE takes the guest's tools, rdma and an Open MPI with libfabric" has_tools
    cd /
}

verbs_job() { # SOFT-LIMIT:HARD-LIMIT
    guest prlimit --memlock="$1" setpriv --reuid 65534 --regid 65534 --clear-groups \
        env -C /run/user HOME=/run/user TMPDIR=/run/user OMPI_MCA_plm_rsh_agent=false \
        timeout --kill-after=5 240 ./htmpirun -n 2 --mca pml cm --mca mtl ofi -x FI_PROVIDER=verbs \
        ./exchange no-window
}

packets_sent() {
    guest cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts
}

@test "with 64 KiB of locked memory a verbs job fails, after a warning that names the cure" {
    run ! verbs_job 65536:65536
    [[ ${lines[0]} == "htmpirun: "*"is limited to 64 KiB"*"LimitMEMLOCK=infinity"* ]]
}

@test "the same soft limit under a raised hard one lets the job run, over the adapter and quietly" {
    local before
    before=$(packets_sent)
    run -0 verbs_job 65536:unlimited
    [[ $output == '{"size": 2,'*'}' ]]
    (($(packets_sent) - before > 1000))
}
