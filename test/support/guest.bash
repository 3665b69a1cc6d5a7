# For a file of tests that share one guest of test/rig/guest. Each test starts in a folder of its own.

# shellcheck source=test/support/common.bash
source "$BATS_TEST_DIRNAME/../support/common.bash"

export GUEST_STATE=$BATS_FILE_TMPDIR/guest

has_tools() {
    type qemu-system-x86_64 busybox cpio apt-get dpkg
}

setup_file() {
    ! has_tools &>/dev/null || "$TOP/test/rig/guest" up
}

teardown_file() {
    "$TOP/test/rig/guest" down
}

setup() {
    need "the guest takes QEMU, BusyBox, cpio and a kernel from apt" has_tools
    mkdir "$GUEST_STATE/$BATS_TEST_NUMBER"
    cd "$GUEST_STATE/$BATS_TEST_NUMBER" || return
}
