#!/usr/bin/env bats
# Looking into a job from the access point, by the examples of docs/debugging.md.
# shellcheck disable=SC2016 # the dollars of jq and of the scripts

load helpers
load running

PAGE=$TOP/docs/debugging.md

setup_file() {
    pool_boot ep1 ep2
    pool_config execute 'STARTER_INITIAL_UPDATE_INTERVAL = 1'
    pool_install
    pool_start
}

# The page's one command that matches, for this job.
example() { # PATTERN
    sed -n "s/123/$JOB/; s/^\\$ \\(.*$1.*\\)/\\1/p" "$PAGE"
}

run_example() { # PATTERN
    as_user timeout 120 sh -c "$(example "$1")"
}

has_attributes() {
    [[ $(job_attribute HtmpirunPeakMemoryMB) != undefined ]]
}

@test "a deadlock and a memory hog on the second host are each found with one command" {
    allow_ssh
    on ap mpicc -g -O2 -o "/home/user/$BATS_TEST_NUMBER/stuck" /src/examples/stuck.c
    { sed -n '/^include/,/^request_memory/p' "$PAGE" && nodes_on ep1 ep2; } >job.sub
    submit_file job.sub
    wait_for has_printed exchanges 4

    run_example --stacks >stacks
    assert_equal "$(cat stacks)" "$(sed -n '/--stacks$/,/^```/p' "$PAGE" | sed '1d; $d')"
    run_example --status >status
    assert_has status '^ +3 +running .* 2[34][0-9] MB +2[34][0-9] MB +1 +ep2'
    assert_has status '^The fullest node is 1 \(ep2.pool.test\), with 2[0-9][0-9] of 256 MB'
    run_example --label >hosts
    assert_equal "$(sort hosts | xargs)" '0: ep1.pool.test 1: ep2.pool.test'
    run -3 as_user htmpirun --job "$JOB.1" -n 1 --mpi none sh -c 'echo "$0"; exit 3' 'a  $b *'
    assert_has <(echo "$output") '^a  \$b \*$'

    wait_for has_attributes
    run_example condor_q >queue
    assert_equal "$(grep OWNER queue)" "$(grep ' OWNER ' "$PAGE")"
    assert_has queue "^ +$JOB user +R +4 +0\+00:0[0-9:]+ +[0-9]+% +2[0-9][0-9] +256$"

    run_example --follow >followed 3>&- &
    wait_for has_lines exchanges 4 followed
    as_user condor_rm "$JOB"
    wait_event 009
    wait
    assert_has "htmpirun.$JOB.last" '^Step 0 \(stuck\): ranks 0,2-3 in MPI_Barrier from main; rank 1 in'
    assert_has "htmpirun.$JOB.last" '^rank 3 exchanges its halo'
    logged_messages >messages
    assert_has messages "the last output and stacks are in htmpirun.$JOB.last"
    assert_has log 'Changing job attribute HtmpirunPeakMemoryMB from HtmpirunSoFar'
    assert_lacks messages 'exited with status 3'
    run -125 as_user htmpirun --job "$JOB" --status
    assert_has <(echo "$output") "job $JOB.0 is (not in the queue|being removed)"
    assert_no_leftovers
}

@test "a job's attributes agree with /usr/bin/time, and a node near its limit names its largest rank" {
    program occupy
    run_job 'arguments = --usage --usage-json usage.json /usr/bin/time -f %U,%S,%M ./occupy compute 3 480' \
        'request_cpus = 2' 'request_memory = 512' "$(nodes_on ep1 ep2)"
    assert_exit 0
    local timed
    timed=$(<err.0 awk -F, '/^[0-9.]+,/ {cpu += $1 + $2; if ($3 > most) most = $3}
        END {printf "[%f, %f]", cpu, most / 1024}')
    assert_equal "$(job_attribute HtmpirunVersion) $(job_attribute HtmpirunRanks)" \
        "$("$HTMPIRUN" --version | cut -d' ' -f2) 4"
    assert_json <(job_attribute HtmpirunCpuSeconds && job_attribute HtmpirunPeakMemoryMB) \
        '[., $timed] | transpose | all(.[0] / .[1] | 0.9 < . and . < 1.1)' --argjson timed "$timed"
    assert_json usage.json '.[0].job | .cpus == 4 and .fullest_node == 1 and (.cpu_efficiency - $set | fabs) < 0.002' \
        --argjson set "$(job_attribute HtmpirunCpuEfficiency)"
    assert_has err.0 '^Advice: Raise request_memory from 512 to 768\.$'
    assert_has <(logged_messages) 'node 1 \(ep2.pool.test\): [45][0-9]+ of its 512 MB are in use, 4[0-9]+ MB by rank 3;'
    prints_nothing find . -name '*.last'
}

@test "a job whose script waits is an interactive allocation" {
    allow_ssh
    grep -o 'until .* done' "$PAGE" >hold.sh
    cp "$TOP/examples/hello.c" .
    transfer hold.sh hello.c
    submit 'arguments = --time 2h --script hold.sh' 'environment = HTMPI_GRACE=9' "$(nodes_on ep1 ep2)"
    wait_for on ep1 pgrep -u user -x sleep
    as_user htmpirun --job "$JOB" --status >status
    assert_equal "$(cat status)" 'No step is running.'

    { echo 'export HOME=$PWD' && sed -n '/^```sh/,/^```$/p' "$PAGE" | sed '1d; $d' &&
        echo 'GREETING=hi htmpirun --mpi none printenv GREETING; touch finished'; } >typed
    as_user timeout 120 condor_ssh_to_job "$JOB.0.0" bash -e <typed >shown
    assert_has shown ep1
    assert_has shown ep2
    assert_equal "$(grep -cx hi shown)" 2
    wait_job
    assert_exit 0
    [[ -x hello ]]
    logged_messages >messages
    assert_lacks messages htmpirun
}

# Both jobs are on one host and wait for a file, each with a step of another size.
assert_visits_reach_their_jobs() {
    local size jobs=()
    allow_ssh
    printf '%s\n' '#!/bin/sh' 'mkdir own; TMPDIR=$PWD/own htmpirun "$@"; exit' >wrapper
    echo 'echo waits; until [ -e finished ]; do sleep 0.2; done' >hold.sh
    chmod +x wrapper
    transfer hold.sh
    for size in 1 2; do
        PREFIX=$size. submit 'executable = wrapper' 'transfer_executable = true' \
            'arguments = --mpi none --script hold.sh' "request_cpus = $size" "$(nodes_on ep1)"
        jobs[size]=$JOB
        wait_for has_printed waits "$size" # of two that wait together, HTCondor sometimes never starts one
    done
    for size in 2 1; do
        as_user htmpirun --job "${jobs[size]}" sh -c 'echo rank' >ranks
        assert_equal "$(grep -c rank ranks)" "$size"
    done
    on ep1 sh -c 'for sandbox in /var/lib/condor/execute/dir_*; do touch "$sandbox/finished"; done'
    PREFIX=1. wait_job
    PREFIX=2. wait_job
}

@test "--job tells two jobs behind wrappers apart, in PID namespaces of their own" {
    pool_config ep1 'USE_PID_NAMESPACES = true'
    assert_visits_reach_their_jobs
}

@test "--job tells two jobs apart that share /tmp and /dev/shm" {
    pool_config ep1 'MOUNT_UNDER_SCRATCH =' 'MOUNT_PRIVATE_DEV_SHM = false'
    assert_visits_reach_their_jobs
}

@test "--job reaches jobs that have a user for each slot" {
    local user
    for user in 1 2 3 4 5 6 7 8; do
        on ep1 useradd --password '*' "slot$user"
        pool_config ep1 "SLOT1_${user}_USER = slot$user"
    done
    pool_config ep1 'STARTER_ALLOW_RUNAS_OWNER = false'
    assert_visits_reach_their_jobs
}
