# For the tests of gangs: a pool without a dedicated scheduler, whose hosts lack the launcher.
# shellcheck disable=SC2016 # HTCondor's macros

setup_file() {
    pool_boot ep1 ep2
    pool_config execute 'DedicatedScheduler = undefined' 'NUM_CPUS = 2' 'CLAIM_WORKLIFE = 1200' 'STARTER_INITIAL_UPDATE_INTERVAL = 1'
    pool_config access 'NEGOTIATOR_INTERVAL = 3' 'NEGOTIATOR_CYCLE_DELAY = 2'
    pool_install
    can_have_pool || return 0
    on ep1 rm /usr/bin/htmpirun
    on ep2 rm /usr/bin/htmpirun
    pool_start
}

# Even members run on ep1, and odd ones on ep2.
submit_gang() { # COUNT LINE...
    printf '%s\n' 'include : /usr/share/htmpirun/gang.sub' \
        'requirements = Machine == (ProcId % 2 == 0 ? "ep1.pool.test" : "ep2.pool.test")' \
        "${@:2}" "queue $1" >job.sub
    JOB=$(as_user condor_submit -terse job.sub)
    JOB=${JOB%%.*}
    ln -sf "mpi.$JOB.log" log
}

has_left_queue() {
    prints_nothing on ap condor_q -allusers "$@" -af ProcId
}

statuses() {
    wait_for has_left_queue "$JOB"
    on ap condor_history "$JOB" -af 'JobStatus == 4 ? ExitCode : "removed"' | xargs
}

gang_files() {
    find . -name '.htmpirun.*' -printf '%m\n'
}
