#!/usr/bin/env bats
# The installed site files and examples on a pool that keeps HTCondor's default timers and claims.

load ../pool/helpers

EXAMPLES=/usr/share/doc/htmpirun/examples

# Less than the 600 s for which the scheduler keeps unused slots by default.
export PATIENCE=540

setup_file() {
    can_have_pool || return 0
    local host
    pool_boot ep1 ep2 ep3
    pool_install
    for host in $(hosts); do
        on "$host" sed -Ei '/^(NEGOTIATOR_|SCHEDD_|UNUSED_|CLAIM_|UPDATE_|CONSUMPTION_)/d' \
            /etc/condor/config.d/00-pool
    done
    pool_config access 'include : /usr/share/htmpirun/htmpirun.conf' \
        "include : $EXAMPLES/site/access.conf"
    pool_config execute 'MPI_ACCESS_POINT = ap.pool.test' "include : $EXAMPLES/site/execute.conf" \
        'STARTD_CRON_JOBLIST =' 'include : /usr/share/htmpirun/htmpirun-execute.conf' 'NUM_CPUS = 2'
    pool_start
}

# In place of the helper that frees the slots of the job before.
slots_are_settled() {
    true
}

submit_template() { # NODES CPUS LINE...
    printf '%s\n' "use template : MPI($1, $2)" "${@:3}" queue >job.sub
    submit_file job.sub
}

@test "one node on each host starts after a job whose slots have no token" {
    submit_template 3 2 'arguments = probe' 'transfer_input_files = probe'
    wait_job
    assert_exit 0
    cp probe a.out
    submit_file "$EXAMPLES/recipes/one-node-per-host.sub"
    wait_job
    assert_exit 0
    assert_json "mpi.$JOB.0.out" 'group_by(.host) | map(length) == [2, 2, 2]'
}

@test "a job that cannot start is held after three runs" {
    submit_template 2 1 'executable = /opt/absent/htmpirun'
    wait_for has_event 012
    assert_equal "$(job_attribute NumShadowStarts)" 3
    assert_has <(job_attribute HoldReason) '/opt/absent/htmpirun.*No such file'
}
