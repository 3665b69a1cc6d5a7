#!/usr/bin/env bats
# The site files' policy: which jobs are held, and to which hosts they go.
# shellcheck disable=SC2016 # HTCondor's macros

load helpers

INCLUDE='include : /usr/share/htmpirun/htmpirun.sub'

setup_file() {
    pool_boot
    pool_install
    pool_config access 'PERIODIC_EXPR_INTERVAL = 1' 'PERIODIC_EXPR_TIMESLICE = 1'
    # A job then runs again in the slots that it had, and not in ones that are just being given up.
    pool_config all 'UNUSED_CLAIM_TIMEOUT = 600' 'CLAIM_WORKLIFE = 1200'
    pool_start
}

configure_access_point() {
    pool_config access 'include : /usr/share/htmpirun/htmpirun.conf'
    pool_reconfig ap
}

submit_lines() {
    printf '%s\n' 'should_transfer_files = yes' "$@" >job.sub
    grep -q '^queue' job.sub || echo queue >>job.sub
    submit_file job.sub
}

remove_launcher() { # HOST
    on "$1" mv /usr/bin/htmpirun /opt/htmpirun
    defer on "$1" mv /opt/htmpirun /usr/bin/htmpirun
}

assert_held() { # RUNS REASON
    wait_event 012
    assert_equal "$(job_attribute NumShadowStarts)" "$1"
    assert_has <(job_attribute HoldReason) "$2"
}

advertises() { # HOST EXPRESSION
    [[ $(on ap condor_status "$1.pool.test" -af "$2" | sort -u) == true ]]
}

@test "a job whose launcher is missing on one host is held after three runs, and can be released" {
    configure_access_point
    remove_launcher ep2
    submit_lines "$INCLUDE" 'arguments = --mpi none true' "$(nodes_on ep1 ep2)"
    assert_held 3 'condor_release.*@ep2.pool.test.*/usr/bin/htmpirun.*No such file'
    on ep2 cp /opt/htmpirun /usr/bin/
    as_user condor_release "$JOB"
    wait_event 005
    assert_exit 0
}

@test "the access point holds a job without the include, at once if the host's policy has ended it" {
    configure_access_point
    pool_config ep1 'PREEMPT = Activity == "Busy"' 'WANT_HOLD = true' 'POLLING_INTERVAL = 1' \
        'WANT_HOLD_REASON = "too much memory"'
    pool_reconfig ap ep1
    submit 'arguments = --mpi none sleep 1000' "$WAIT_FOR_ALL" "$(nodes_on ep1)"
    assert_held 1 '@ep1.pool.test.*too much memory'
}

# HTCondor keeps the count of runs, so a job can be given a long past, with one failure in it. This
# one does not start a second time.
start_veteran() {
    submit_lines "$INCLUDE" 'arguments = --mpi none sleep 1000' 'machine_count = 2' \
        'MY.NumShadowStarts = 50' 'MY.LastShadowException = "long ago"' \
        'requirements = Machine == "ep1.pool.test" && MY.LastJobStatus =!= 2'
    wait_for runs_ranks
}

runs_ranks() {
    (($(on ep1 pgrep -c -u user -x sleep) == 2))
}

has_stopped() {
    [[ $(job_attribute JobStatus) != 2 ]]
}

@test "a job is not held for a preemption, however many runs it has had" {
    local command
    for command in 'ep1 condor_vacate' 'ep1 condor_vacate -fast' 'ap condor_vacate_job -all'; do
        start_veteran
        # shellcheck disable=SC2086 # a host and its command
        on $command
        wait_for has_stopped
        assert_equal "$command: $(job_attribute 'strcat(JobStatus, " ", PeriodicHold)')" "$command: 1 false"
        as_user condor_rm "$JOB"
    done
}

@test "neither a checkpoint nor a run that on_exit_remove sends back counts as a failure" {
    echo '[ -f saved ] || { touch saved; exit 85; }' >rank.sh
    submit_lines "$INCLUDE" 'arguments = --mpi none sh rank.sh' 'transfer_input_files = rank.sh' \
        'machine_count = 1' 'checkpoint_exit_code = 85' 'on_exit_remove = false' \
        'MY.NumShadowStarts = 9' 'MY.LastShadowException = "long ago"' \
        'requirements = MY.LastJobStatus =!= 2'
    wait_event 004
    wait_for has_stopped
    assert_equal "$(job_attribute 'strcat(NumShadowStarts, " ", PeriodicHold)')" '10 false'
}

@test "after many runs, a job is held when a starter dies" {
    start_veteran
    on ep1 sh -c 'kill -KILL $(pgrep -n condor_starter)'
    assert_held 51 'Run 51 of this MPI job failed'
}

@test "a job's own periodic_hold and requirements still count" {
    submit_lines 'periodic_hold = JobStatus == 1' 'periodic_hold_reason = "mine"' \
        'requirements = false' "$INCLUDE" 'machine_count = 1'
    wait_event 012
    assert_equal "$(job_attribute HoldReason)" mine
    assert_lacks log '^001 '
}

@test "a gang, which requeues itself, and other people's jobs get no policy" {
    configure_access_point
    submit_lines 'include : /usr/share/htmpirun/gang.sub' 'hold = true'
    assert_equal "$(job_attribute HtmpirunKeepsFailing)" undefined
    submit 'executable = /bin/true' 'hold = true'
    assert_equal "$(job_attribute HtmpirunKeepsFailing)" undefined
}

# Jobs would rather go to ep2. It comes last, since a startd keeps what it has advertised.
@test "hosts advertise their launcher, and jobs avoid one where it fails or has another version" {
    local version host
    version=$("$HTMPIRUN" --version | sed -n '1s/^htmpirun //p')
    configure_access_point
    remove_launcher ep2
    pool_config all 'NEGOTIATOR_PRE_JOB_RANK = Machine == "ep2.pool.test"'
    for host in ep1 ep2; do
        on "$host" sh -ec "$(grep '^ln -s.*/htmpirun-execute.conf' "$TOP/docs/site.md")"
    done
    pool_reconfig
    wait_for advertises ep1 \
        "HtmpirunWorks && HtmpirunSelfTest == \"passed\" && HtmpirunVersion == \"$version\""
    wait_for advertises ep2 '!HtmpirunWorks && regexp("127.*No such file", HtmpirunSelfTest)'
    run_job 'arguments = --mpi none hostname'
    assert_equal "$(<out.0) $(job_attribute NumShadowStarts)" 'ep1.pool.test 1'

    printf '#!/bin/sh\necho htmpirun 0.9\n' | install /dev/stdin "$(pool root ep2)/usr/bin/htmpirun"
    pool_reconfig
    wait_for advertises ep2 'HtmpirunWorks && HtmpirunVersion == "0.9"'
    submit_lines "$INCLUDE" 'machine_count = 1' 'arguments = --mpi none hostname'
    wait_job
    assert_equal "$(<"mpi.$JOB.0.out")" ep1.pool.test

    run_job 'arguments = --mpi none hostname' 'transfer_executable = true'
    assert_equal "$(<out.0)" ep2.pool.test
}
