#!/usr/bin/env bats
# The tests' own tools: that a hang and a missing result are failures.
# shellcheck disable=SC2016 # the dollars of the inner tests

load helpers

# Runs the file on standard input, in which "test NAME" begins a test. Leaves its verdicts in a file.
run_inner_file() {
    { echo "load '$TOP/test/support/common'" && sed 's/^test /@test /'; } >inner.bats
    # Without this run's variables and its internal folder on PATH, both of which would mislead bats.
    run -1 env -i PATH="${PATH//"$BATS_LIBEXEC:"/}" TMPDIR="$TMPDIR" STARTED_BY_TEST="$STARTED_BY_TEST" \
        bats --tap inner.bats 3>&-
    grep -E '^(not )?ok ' <<<"$output" >verdicts
    assert_no_leftovers
}

@test "a test that hangs is ended and named, its teardown runs, and so do the later tests" {
    mkfifo fifo
    run_inner_file <<'BATS'
teardown() { echo "$BATS_TEST_NUMBER" >>torn-down; run_deferred; }
test "deaf child" { time_limit 2; sh -c 'trap "" TERM; sleep 600; :'; }
test "orphans hold a pipe" { time_limit 2; : "$(setsid sleep 600 & while :; do sleep 600; done &)"; }
test "own shell" { time_limit 2; : <fifo; }
test "teardown" { time_limit 2; defer sleep 600; }
test "bare wait" { sleep 0.1 & wait; }
test "leaves a job" { sleep 600 & }
BATS
    diff - verdicts <<'TAP'
not ok 1 deaf child
not ok 2 orphans hold a pipe
not ok 3 own shell
not ok 4 teardown
ok 5 bare wait
ok 6 leaves a job
TAP
    assert_has <(echo "$output") '^# test 1 of .*inner.bats has not ended within 2 s$'
    assert_has <(echo "$output") '^#   killed [0-9]+: sleep 600$'
    assert_equal "$(xargs <torn-down)" '1 2 3 4 5 6'
}

@test "a setup_file that hangs is ended, and teardown_file runs" {
    run_inner_file <<'BATS'
setup_file() { time_limit 2; sleep 600; }
teardown_file() { touch torn-down; }
test "never runs" { :; }
BATS
    assert_equal "$(<verdicts)" 'not ok 1 setup_file failed'
    [[ -e torn-down ]]
}

@test "a teardown_file that hangs is ended, and the time of the tests does not count against it" {
    run_inner_file <<'BATS'
time_limit 4
teardown_file() { sleep 600; }
test "raises its limit" { time_limit 600; sleep 5; }
BATS
    assert_equal "$(<verdicts)" $'ok 1 raises its limit\nnot ok 2 teardown_file failed'
}

@test "a unit test that hangs is ended and named, and the later ones run" {
    cc -x c -o hangs - -lcmocka <<'C'
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>
#include <cmocka.h>
static void forks_and_sleeps(void **state) { fork(); for (;;) pause(); }
static void spins(void **state) { for (;;); }
static void passes(void **state) {}
int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(forks_and_sleeps), cmocka_unit_test(spins), cmocka_unit_test(passes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
C
    run -1 python3 "$TOP/test/support/watchdog.py" cmocka 2 ./hangs
    assert_equal "$(grep -E '^(not )?ok ' <<<"$output")" \
        $'not ok 1 - forks_and_sleeps\nnot ok 2 - spins\nok 3 - passes'
    assert_no_leftovers
}

@test "the silence of a failed command satisfies no assertion" {
    run -1 assert_lacks <(false) anything
    run -1 assert_equal "$(false)" "$(false)"
    run -1 prints_nothing false
    run -1 assert_json <(false) 'any(.bad) | not'
}

@test "a JSON filter is not satisfied by an empty list, or by its last result alone" {
    echo '{"none": [], "some": [1, 2]}' >file
    assert_json file '.[0].some | all(. > 0)'
    run -1 assert_json file '.[0].some | all(. > 1)'
    run -1 assert_json file '.[0].none | all(. > 0)'
    run -1 assert_json file '.[0].some[] > 1'
}
