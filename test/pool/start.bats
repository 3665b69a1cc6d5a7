#!/usr/bin/env bats
# docs/start.md, as it is written, on a pool with a dedicated scheduler and on one without.
# shellcheck disable=SC2016 # for eval

load helpers

setup_file() {
    pool_boot ep1 ep2
    pool_install
    pool_start
}

block() { # NUMBER
    awk -v wanted="$1" '/^```/ { fences++; next } fences == 2 * wanted - 1' "$TOP/docs/start.md"
}

follow() { # THE SUBMIT FILE'S BLOCK
    as_user timeout 60 sh -ec "$(block 2)" >here
    assert_equal "$(grep -c 'of 2' here)" 2
    as_user sh -ec "$(block 3)" >dedicated
    block "$1" >hello.sub
    as_user timeout 200 sh -ec "$(block 6)" >result
    assert_equal "$(grep -c 'of 4' result)" 4
}

@test "the first page leads to a finished parallel job" {
    follow 4
    assert_has dedicated '^ep1.pool.test DedicatedScheduler@.*ap.pool.test$'
}

@test "without a dedicated scheduler it leads to a finished gang" {
    pool_config execute 'DedicatedScheduler = undefined'
    pool_reconfig ep1 ep2
    wait_for prints_nothing as_user sh -ec "$(block 3)"
    follow 5
}
