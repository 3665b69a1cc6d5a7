#!/usr/bin/env bats
# Gangs whose members run again: by the user's policy, after a release, or under a wrapper script.
# shellcheck disable=SC2016,SC2030,SC2031 # the dollars of HTCondor and scripts; each test's $JOB

load helpers
load running
load gang

@test "a held gang finishes after its release, also if the missing member starts first" {
    echo 'touch /shared/started.$_CONDOR_PROCNO' >setup
    submit_gang 2 'arguments = --setup setup --mpi none true' 'transfer_input_files = setup' \
        'environment = HTMPI_START_TIMEOUT=1' 'MY.HtmpirunGangRetry = [Setbacks = $INT(so_far)]' \
        'so_far = $(Process) == 0 ? 7 : 0' 'hold = $(Process)'
    wait_for eval '[[ $(job_attribute HoldReason) == "htmpirun: 8 times"* ]]'
    as_user condor_qedit "$JOB" Environment '""'
    as_user condor_release "$JOB.1"
    wait_for test -e "$SHARED/started.1"
    as_user condor_release "$JOB.0"
    assert_equal "$(statuses) / $(gang_files)" '0 0 / '
}
