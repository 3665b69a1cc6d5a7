# What the system tests and the pool tests share.
#
#   $TOP, $BUILD, $HTMPIRUN       the checkout, the build folder and the launcher in it
#   fail MESSAGE...               fails the test
#   wait_for COMMAND...           repeats COMMAND until it succeeds; fails after $PATIENCE s (60)
#   defer COMMAND...              runs COMMAND when the test ends, however it ends
#   time_limit SECONDS            for a file or a test that needs more than time_limit.bash gives it
#   need WHY COMMAND...           skips the test unless COMMAND succeeds; in CI, fails it instead
#   prints_nothing COMMAND...     COMMAND succeeds, and its standard output is empty
#   assert_equal ACTUAL EXPECTED  EXPECTED may not be empty
#   assert_has FILE REGEX         some line of FILE matches the extended regular expression
#   assert_lacks FILE REGEX       none does; FILE must be a regular file
#   assert_empty FILE...
#   assert_json FILE FILTER [JQ-OPTION...]   the jq FILTER is true of the array of FILE's values,
#                                 of which there must be some. `all` is false of an empty list
#
# A command that fails often prints nothing, and neither $(...) in an argument nor <(...) passes its
# status on. So these assertions refuse the forms in which that silence would pass.

bats_require_minimum_version 1.5.0

TOP=$(realpath "${BASH_SOURCE[0]%/*}/../..")
BUILD=$(cd "$TOP" && realpath -m "${BUILD:-build}")
HTMPIRUN=$BUILD/htmpirun
export TOP BUILD HTMPIRUN

# shellcheck source=test/support/time_limit.bash
source "$TOP/test/support/time_limit.bash"

fail() {
    printf '%s\n' "$@" >&2
    return 1
}

# The longer it has waited, the less often it asks: the tests share few CPUs with what they wait for.
wait_for() {
    local deadline=$((SECONDS + ${PATIENCE:-60})) hundredths=0
    until "$@" &>/dev/null; do
        ((SECONDS < deadline)) || fail "waited ${PATIENCE:-60} s in vain for: $*" || return
        ((hundredths == 50)) || hundredths=$((hundredths + 5))
        sleep "${hundredths}e-2"
    done
}

defer() {
    DEFERRED=("$(printf '%q ' "$@")" "${DEFERRED[@]}")
}

run_deferred() {
    local command
    for command in "${DEFERRED[@]}"; do
        eval "$command" || true
    done
}

need() {
    "${@:2}" &>/dev/null && return
    [[ -z ${CI:-} ]] || fail "CI may not skip this test: $1" || return
    skip "$1"
}

prints_nothing() {
    local text
    text=$("$@") || fail "failed with status $?: $*" || return
    [[ -z $text ]] || fail "should print nothing: $*" "$text"
}

assert_equal() {
    [[ -n $2 ]] || fail "nothing is expected, as a failed command would print; use prints_nothing" || return
    [[ $1 == "$2" ]] || fail "expected: $2" "     got: $1"
}

assert_has() {
    local text
    text=$(cat "$1") || return
    grep -qE -- "$2" <<<"$text" || fail "no line of $1 matches: $2" "$(head -n 50 <<<"$text")"
}

assert_lacks() {
    local status=0
    [[ -f $1 ]] || fail "$1 is not a regular file; write the command's output to one" || return
    grep -aE -- "$2" "$1" || status=$?
    ((status == 1)) || fail "$1 should have no line that matches: $2"
}

assert_empty() {
    local file
    for file; do
        [[ -f $file && ! -s $file ]] || fail "$file should be empty:" "$(head "$file")" || return
    done
}

assert_json() {
    local values strict='def all(g; f): [g | f] | length > 0 and (map(not) | any | not); def all(f): all(.[]; f);'
    values=$(jq --slurp --compact-output . "$1") || return
    [[ $values != '[]' ]] || fail "$1 holds no JSON" || return
    jq --exit-status "${@:3}" "$strict [$2] | all(. == true)" <<<"$values" >/dev/null ||
        fail "not true of $1: $2" "$(jq -c 'limit(20; .[]) | del(.env?)' <<<"$values")"
}

# Each suite has its own `leftovers`, which lists them.
has_no_leftovers() {
    [[ -z $(leftovers 2>&1) ]]
}

assert_no_leftovers() {
    PATIENCE=3 wait_for has_no_leftovers || fail "left behind:" "$(leftovers)"
}
