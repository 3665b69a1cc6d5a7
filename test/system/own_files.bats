#!/usr/bin/env bats
# The launcher keeps none of its own files in the working directory.
# shellcheck disable=SC2016 # the dollars of the scripts

load helpers

# A script that looks at the working directory during a step and after it, and then tidies it up.
write_script() {
    cat >"$BATS_TEST_TMPDIR/steps" <<'SCRIPT'
set -e
for deed in true 'find . -type d -empty -delete' 'rm -rf * .[a-z]*' 'chmod a-w .'; do
    eval "$deed"
    htmpirun -n 2 "$PROGRAMS/exchange"
    htmpirun -n 2 --launch direct "$PROGRAMS/exchange"
    htmpirun -n 1 --mpi none sh -c 'touch "$HOME/x" && rm "$HOME/x" && find . -name "*htmpirun*"' >&2
    find . -name '*htmpirun*' >&2
    htmpirun --status >/dev/null
done
SCRIPT
}

assert_script_works() { # WRAPPER...
    write_script
    "$@" timeout 120 env -u HOME "$HTMPIRUN" --script "$BATS_TEST_TMPDIR/steps" \
        >"$BATS_TEST_TMPDIR/out" 2>"$BATS_TEST_TMPDIR/err" || fail "$(cat "$BATS_TEST_TMPDIR/err")"
    assert_empty "$BATS_TEST_TMPDIR/err"
    assert_json "$BATS_TEST_TMPDIR/out" 'length == 8 and all(.window_size == 2)'
    assert_no_leftovers
}

# Makes the working directory look like a job's sandbox, whose /dev/shm has these options.
in_sandbox() { # OPTIONS COMMAND...
    unshare --mount sh -ec 'mount -t tmpfs -o "$0" shm /dev/shm
        _CONDOR_SCRATCH_DIR=$PWD TMPDIR=$PWD exec "$@"' "$@"
}

@test "a script may tidy up a working directory that is TMPDIR" {
    assert_script_works env -C "$TMPDIR"
}

@test "a script may tidy up a working directory that holds TMPDIR" {
    mkdir scratch
    assert_script_works env TMPDIR="$PWD/scratch"
}

@test "a launcher that works in /tmp has nothing there" {
    env -u TMPDIR -C /tmp timeout 60 "$HTMPIRUN" --mpi none -n 1 \
        sh -c 'name=${HTMPI_INTERNAL_FAMILY%.*}; echo "$name"; ls -A | grep -c "$name" || true' >out
    assert_has out '^htmpirun-'
    assert_has out '^0$'
}

@test "--status finds a launcher that works in TMPDIR, and only from that TMPDIR" {
    env -C "$TMPDIR" "$HTMPIRUN" --mpi none -n 1 sh -c 'echo up; exec sleep 600' >out 2>err 3>&- &
    LAUNCHER=$!
    wait_for grep -q up out
    prints_nothing ls -A "$TMPDIR"
    htmpirun --status >status
    assert_has status '^Step 0 \(sh\): 1 rank'
    TMPDIR=$PWD run -125 htmpirun --status
    kill "$LAUNCHER"
    assert_ends_with 143
}

@test "--check runs where /dev/shm forbids programs, and its folder goes with its step" {
    need "mounting takes root" unshare --mount true
    printf '%s\n' 'htmpirun -n 2 --check >../out || exit' 'ls -A' >../steps
    prints_nothing in_sandbox noexec env HOME=/ timeout 120 "$HTMPIRUN" --script ../steps
    assert_has ../out 'ranks 0-1'
}

@test "without a /tmp of its own a job's HOME is in the sandbox, and comes back when removed" {
    need "mounting takes root" unshare --mount true
    cat >../steps <<'SCRIPT'
set -e
find . -type d -empty -delete
touch "$HOME/x"
rm -rf .[a-z]*
htmpirun --mpi none -n 1 sh -c 'touch "$HOME/x"; echo "${HOME#"$PWD"/}"'
SCRIPT
    in_sandbox rw env -u HOME timeout 60 "$HTMPIRUN" --script ../steps >../out
    assert_has ../out '^\.htmpirun-'
    prints_nothing ls -A
}
