#!/usr/bin/env bats
# What the pool's hosts offer a job that wants to mount a directory.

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
