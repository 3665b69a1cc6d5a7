#!/usr/bin/env bats
# Each release's submit files and checkpoints on a real pool, with the site's files as they are
# installed today. releases.bash describes the records.

load ../pool/helpers
load releases

setup_file() {
    pool_gpus execute 4
    pool_boot
    pool_install
    can_have_pool || return 0
    pool_config access 'NEGOTIATOR_INTERVAL = 3'
    pool_config execute 'include : /usr/share/htmpirun/htmpirun-execute.conf'
    on ap ln -s /usr/share/htmpirun/htmpirun.conf /etc/condor/config.d/50-htmpirun.conf
    pool_start
}

has_left_queue() {
    [[ -z $(on ap condor_q -allusers "$JOB" -af ProcId) ]]
}

# A result is the job's status, or that of each member of a gang, its output, the files that its
# nodes returned, and the names of its reports.
assert_result() { # SUBMIT-FILE
    wait_job
    wait_for has_left_queue
    {
        grep -A 1 '^005 ' log | grep -o 'return value [0-9]*'
        LC_ALL=C sort "mpi.$JOB.0.out"
        grep '' from-node.*
        find . -name 'usage.*' ! -empty -printf '%f\n' | LC_ALL=C sort
    } >result
    diff "${1%.sub}.out" result
}

gives_its_result() { # SUBMIT-FILE
    cp "${1%/*}"/* .
    submit_file "${1##*/}"
    assert_result "$1"
}

@test "every released submit file gives its result" {
    for_each_record 'jobs/*.sub' gives_its_result
}

# The job is queued on hold, and given the recorded spool and the number of its checkpoint. Its state
# is random, so a job that began again would have another result.
resumes() { # SUBMIT-FILE
    local spool
    find "${1%/*}" -maxdepth 1 -type f -exec cp {} . \;
    submit_file "${1##*/}" -append 'hold = true'
    spool=/var/spool/condor/$JOB/0/cluster$JOB.proc0.subproc0
    on ap install -d -o condor -g condor "${spool%/0/*}" "${spool%/*}"
    cp -rT "${1%.sub}.spool" "$(pool root ap)$spool"
    on ap chown -R user: "$spool"
    as_user condor_qedit "$JOB.0" CheckpointNumber 0
    as_user condor_release "$JOB"
    assert_result "$1"
}

@test "a job resumes from every checkpoint that a release left in the spool" {
    for_each_record 'checkpoints/*.sub' resumes
}

advertise_their_version() {
    [[ $(on ap condor_status -constraint 'HtmpirunWorks && HtmpirunVersion =!= undefined' -af Machine | sort -u | wc -l) == 2 ]]
}

@test "a job that was queued under an earlier version runs after the manual's step" {
    wait_for advertise_their_version
    submit 'arguments = --mpi none true' 'MY.HtmpirunWantVersion = "1.0.0"'
    on ap sh -ec "$(sed -n '/^condor_qedit/,/^```/p' "$TOP/docs/site.md" | sed '$d')"
    wait_job
    assert_exit 0
    assert_equal "$(job_attribute 'HtmpirunVersion == HtmpirunWantVersion')" true
}
