# For tests of the launcher on this machine, outside HTCondor. A test file starts `load helpers`:
#
#   @test "two ranks start" {
#       htmpirun -n 2 "$PROGRAMS/probe" >out
#       assert_json out 'map(.rank) == [0, 1]'
#       assert_no_leftovers
#   }
#
# Each test runs in an empty folder of its own, with no variable of HTCondor, Open MPI, OpenMP or
# htmpirun set, and with ssh out of reach. A file with a setup() of its own calls system_setup in it.
#
#   htmpirun ARGUMENT...    the launcher, killed if it runs for $PATIENCE s (60). To signal it, start
#                           "$HTMPIRUN" itself in the background, with 3>&- for bats's sake
#   $PROGRAMS, $EXAMPLES    where test/programs/*.c and examples/*.c are built
#   assert_no_leftovers     no process of this test is left, and no file in $TMPDIR or /dev/shm
#
# More is in test/support/common.bash.

# shellcheck source=test/support/common.bash
source "${BASH_SOURCE[0]%/*}/../support/common.bash"

export PROGRAMS=$BUILD/test/programs EXAMPLES=$BUILD/examples

system_setup() {
    unset "${!HTMPI_@}" "${!_CONDOR_@}" "${!CONDOR_@}" "${!OMPI_@}" "${!OMP_@}" CUDA_VISIBLE_DEVICES
    ((EUID != 0)) || export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

    mkdir "$BATS_TEST_TMPDIR"/{bin,tmp,work}
    ln -s "$(type -P false)" "$BATS_TEST_TMPDIR/bin/ssh"
    ln -s "$HTMPIRUN" "$BATS_TEST_TMPDIR/bin/htmpirun"
    export PATH=$BATS_TEST_TMPDIR/bin:$PATH TMPDIR=$BATS_TEST_TMPDIR/tmp
    export STARTED_BY_TEST=$BATS_TEST_TMPDIR
    SHARED_MEMORY_BEFORE=$(ls -A /dev/shm)
    cd "$BATS_TEST_TMPDIR/work" || return
}

setup() {
    system_setup
}

teardown() {
    local pids
    run_deferred
    mapfile -t pids < <(processes_of_test)
    ((${#pids[@]} == 0)) || kill -KILL "${pids[@]}" 2>/dev/null || true
}

htmpirun() {
    timeout --kill-after=5 "${PATIENCE:-60}" "$HTMPIRUN" "$@"
}

# Every program that the test starts inherits STARTED_BY_TEST, but for the two here.
processes_of_test() {
    local mark=STARTED_BY_TEST=$BATS_TEST_TMPDIR
    (
        unset STARTED_BY_TEST
        grep -lszFx "$mark" /proc/[0-9]*/environ | cut -d/ -f3
    )
}

leftovers() {
    local pid
    for pid in $(processes_of_test); do
        ps -o pid=,args= -p "$pid"
    done
    ls -A "$TMPDIR"
    comm -13 <(echo "$SHARED_MEMORY_BEFORE") <(ls -A /dev/shm)
}

# The launcher ends with STATUS and one line of its own, which matches PATTERN.
fails_with() { # STATUS PATTERN ARGUMENT...
    local status=0
    htmpirun "${@:3}" >out 2>err || status=$?
    assert_equal "$status $(grep -ac '^htmpirun: ' err)" "$1 1" || fail "$(cat err)"
    assert_has err "^htmpirun: node 0 \(.*\): $2"
    assert_no_leftovers
}

# In the background, as $LAUNCHER. The files are emptied first, so that no wait sees an earlier run's.
start() { # OUTPUT ARGUMENT...
    [[ ! -f $1 ]] || : >"$1"
    [[ ! -f err ]] || : >err
    "$HTMPIRUN" "${@:2}" >"$1" 2>err 3>&- &
    LAUNCHER=$!
}

assert_ends_with() {
    local status=0
    wait_for eval "! kill -0 $LAUNCHER"
    wait "$LAUNCHER" || status=$?
    assert_equal "$status" "$1" || fail "$(timeout 1 cat err)"
    assert_no_leftovers
}
