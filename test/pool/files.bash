# For the tests of a job's files. RACE_ROUNDS says how often a race is run.
# shellcheck disable=SC2034 # for the tests

DEFAULT_POLICY='MY.ParallelShutdownPolicy = "WAIT_FOR_NODE0"'

# Gives the jobs that follow that --files. Every host can mount, so `auto` is the live directory.
use_files() { # WAY
    WAY=$1
    pool_config all "TEST_LAUNCH = ${TEST_LAUNCH:+HTMPI_LAUNCH=$TEST_LAUNCH} HTMPI_FILES=$WAY"
}

# Runs COMMAND under the live directory and under copies, each time in a new submit folder.
under_each_way() { # COMMAND...
    local way
    for way in auto copy; do
        install -d -o "$(stat -c %u .)" "$POOL_STATE/home/$BATS_TEST_NUMBER-$way"
        cd "$POOL_STATE/home/$BATS_TEST_NUMBER-$way" || return
        echo "under --files $way"
        TRANSFERS=()
        program "${PROGRAM_NAMES[@]}"
        use_files "$way"
        "$@"
    done
}

# Writes standard input to a file that is transferred with every later job.
input() { # NAME
    cat >"$1"
    chown --reference=. "$1"
    [[ " ${TRANSFERS[*]} " == *" $1 "* ]] || transfer "$1"
}

# These run standard input as each rank's script, and as the job's.
run_ranks() { # LINE...
    input rank.sh
    run_job 'arguments = sh rank.sh' "$@"
}

run_script() { # LINE...
    input steps.sh
    run_job 'arguments = --script steps.sh' "$@"
}

# Files that the test makes have to be the submitter's, so that HTCondor can replace them.
give_to_user() {
    chown -R --reference=. .
}

assert_ran_once() {
    assert_equal "$(grep -c '^001 ' log) $(grep -c '^004 ' log)" '1 0'
}

# Between the execute hosts, until pass_all_packets or the end of the test. Small ones still pass,
# so the launchers go on hearing each other.
drop_large_packets() {
    local host
    for host in ep1 ep2; do
        on "$host" nft 'add table ip wall; add chain ip wall in { type filter hook input priority 0; };
            add rule ip wall in ip saddr { 10.77.0.2, 10.77.0.3 } iifname != lo meta length > 1200 drop'
    done
    defer pass_all_packets
}

pass_all_packets() {
    on ep1 nft flush ruleset
    on ep2 nft flush ruleset
}
