#!/usr/bin/env bats
# The pool that the other tests rely on.

load helpers

setup_file() {
    pool_up ep1 ep2
}

@test "a host can lose /dev/fuse, fusermount3 and user namespaces alone, and get them back" {
    local mode
    mode=$(stat -c %a /dev/fuse)
    cat >try <<'SCRIPT'
#!/bin/sh
! (true <>/dev/fuse) || echo fuse
[ ! -u /usr/bin/fusermount3 ] || echo fusermount
! unshare --user --map-root-user --mount true || echo user-namespaces
echo tried
SCRIPT
    chmod +x try
    for what in fuse fusermount user-namespaces; do forbid $what ep2; done
    run_job 'executable = try' 'transfer_executable = true' "$WAIT_FOR_ALL" "$(nodes_on ep1 ep2)"
    assert_equal "$(xargs <out.0), $(xargs <out.1)" 'fuse fusermount user-namespaces tried, tried'
    assert_equal "$(stat -c %a /dev/fuse)" "$mode"
    run_deferred
    run_job 'executable = try' 'transfer_executable = true' "$WAIT_FOR_ALL" "$(nodes_on ep1 ep2)"
    assert_equal "$(xargs <out.1)" 'fuse fusermount user-namespaces tried'
}

lists_slot() { # ACTIVITY
    [[ $(on ap condor_status -constraint DynamicSlot -af Activity) == "$1" ]]
}

@test "a job is submitted although the collector still lists a slot that is gone" {
    submit 'arguments = --mpi none sleep 1000' "$(nodes_on ep1)"
    wait_for lists_slot Busy
    forget_gone_slots ep1.pool.test
    lists_slot Busy
    on ap condor_status -long -constraint DynamicSlot |
        sed '/^UpdateSequenceNumber/d; s/^Activity = .*/Activity = "Idle"/' >gone.ad
    as_user condor_rm "$JOB"
    wait_event 009
    wait_for slots_are_settled
    on ap condor_advertise UPDATE_STARTD_AD <gone.ad
    wait_for lists_slot Idle
    run_job 'arguments = --mpi none true' "$(nodes_on ep1)"
    assert_exit 0
}
