#!/usr/bin/env bats
# More hosts than the head of a direct launch serves itself, with a stand-in for HTCondor.

load helpers
load by_hand

setup_file() {
    pool_boot h{1..40}
}

@test "40 hosts run directly under MPICH" {
    many_hosts mpich 40
}

# h2 leads the first branch, and h3 is below it. This program sends no message between ranks.
@test "a host that cannot call its parent in the tree goes through the head" {
    on h2 nft 'add table inet test; add chain inet test in { type filter hook input priority 0; };' \
        'add rule inet test in iifname eth0 tcp flags == syn counter drop'
    defer on h2 nft flush ruleset
    many_hosts ompi5 40 --launch direct
    assert_has <(on h2 nft list ruleset) 'counter packets [1-9]'
}
