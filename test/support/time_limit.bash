# Gives every test a time limit, and setup_file and teardown_file too. common.bash loads this.
#
#   time_limit SECONDS   sets another limit: at the top of a file for all of it, or in one test
#
# The limits are meant for hangs, and are far above what a busy machine needs. TEST_TIME_LIMIT
# replaces them all. test/support/watchdog.py enforces them, with SIGUSR2 to the test's shell.
#
# BATS_TEST_TIMEOUT will not do. In bats 1.8 it sends SIGTERM to the shell's own children only, so a
# grandchild, or a child that ignores the signal, still holds up the run. Its timer is a job of the
# test's shell, so a bare `wait` never returns in time. And it leaves setup_file without a limit.

JOURNAL_OF_LIMITS=${BATS_FILE_TMPDIR:-}/limits

time_limit() {
    local mark name
    case ${0##*/} in
    bats-exec-file) mark=BATS_FILE_TMPDIR name='setup_file or teardown_file' ;;
    bats-exec-test) mark=BATS_TEST_TMPDIR name="test $BATS_TEST_NUMBER" ;;
    *) return 0 ;; # newer versions of bats also load a file just to list its tests
    esac
    printf '%s\t%s\t%s\t%s\n' $$ "${TEST_TIME_LIMIT:-$1}" "$mark=${!mark}" \
        "$name of ${BATS_TEST_FILENAME#"$TOP"/}" >>"$JOURNAL_OF_LIMITS"
}

# A teardown goes on, since only the command that hung was killed, but its test has failed.
time_is_up() { # COMMAND
    echo "time ran out in ${FUNCNAME[1]:-the file}, at: $1" >&2
    [[ " ${FUNCNAME[*]} " == *' teardown '* ]] || exit 1
    # shellcheck disable=SC2034 # bats reads it
    BATS_TEST_COMPLETED=
}

trap 'time_is_up "$BASH_COMMAND"' USR2

case ${BATS_TEST_FILENAME#"$TOP"/test/} in
apps/* | bench/* | slow/*) time_limit 7200 ;;
compat/* | guest/* | pool/*) time_limit 900 ;;
*) time_limit 600 ;;
esac

# From a subshell, so that it is no job of this shell.
if [[ ${0##*/} == bats-exec-file ]]; then
    (python3 "$TOP/test/support/watchdog.py" bats "$JOURNAL_OF_LIMITS" >&3 2>&1 &)
fi
