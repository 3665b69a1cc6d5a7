#!/usr/bin/env bats
# The installed files for an access point: the submit include, the template and the transform.
# shellcheck disable=SC2016 # the dollars of jq

load helpers

setup_file() {
    pool_gpus execute 4
    pool_boot
    pool_install
    pool_start
}

link_configuration() {
    on ap sh -ec "$(grep '^ln -s.*/htmpirun.conf' "$TOP/docs/site.md")"
    defer on ap rm /etc/condor/config.d/50-htmpirun.conf
    pool_reconfig ap
}

submit_from_manual() { # FIRST-WORD-OF-THE-EXAMPLE
    sed -n "/^$1 /,/^queue/{p;/^queue/q}" "$TOP/docs/site.md" >job.sub
    cp probe a.out
    submit_file job.sub -append 'transfer_input_files = a.out'
    assert_equal "$(job_attribute ParallelShutdownPolicy)" WAIT_FOR_ALL
    wait_job
    assert_exit 0
}

# The real openmpiscript is not needed: only its name counts.
submit_script() { # NAME LINE...
    printf '#!/bin/sh\necho the script itself ran\n' | install /dev/stdin "$1"
    submit "executable = $1" 'transfer_executable = true' 'arguments = probe' "${@:2}" 2>warnings
}

assert_left_alone() { # NAME LINE...
    submit_script "$@" 'hold = true'
    assert_equal "$(job_attribute Cmd)" "/home/user/$BATS_TEST_NUMBER/$1"
    assert_equal "$(job_attribute HtmpirunMovedFrom)" undefined
}

@test "installing alone changes nothing in a pool" {
    assert_left_alone openmpiscript
    assert_empty warnings
    on ap condor_config_val -dump >configuration
    assert_lacks configuration '[Hh][Tt][Mm][Pp][Ii][Rr]'
}

@test "the include supplies all but the program and its size" {
    submit_from_manual include
    assert_json "mpi.$JOB.0.out" 'length == 8'
}

@test "the include keeps file names that were set before it" {
    printf '%s\n' 'output = mine' 'include : /usr/share/htmpirun/htmpirun.sub' 'machine_count = 1' \
        'hold = true' queue >job.sub
    submit_file job.sub
    assert_equal "$(job_attribute Out)" mine
}

@test "the template takes nodes, CPUs and GPUs" {
    link_configuration
    submit_from_manual use
    assert_json "mpi.$JOB.0.out" 'length == 8 and
        (map([.host, .env.CUDA_VISIBLE_DEVICES]) | unique | length == 8)'
}

@test "the template needs only the number of nodes, and says so when that is missing" {
    link_configuration
    printf '%s\n' 'use template : MPI(3)' 'hold = true' queue >job.sub
    submit_file job.sub
    assert_equal "$(job_attribute 'strcat(MaxHosts, " ", RequestCpus, " ", RequestGPUs ?: 0)')" '3 1 0'

    printf '%s\n' 'use template : MPI' queue >job.sub
    run ! submit_file job.sub
    assert_has <(echo "$output") 'say how many nodes'
}

@test "the template gives the job an event log of its own, unless it has one" {
    link_configuration
    printf '%s\n' 'use template : MPI(2, 2)' 'hold = true' queue >job.sub
    assert_has "mpi.$(as_user condor_submit -terse job.sub | cut -d. -f1).log" '^000 '
    as_user condor_submit 'log = mine' job.sub
    assert_has mine '^000 '
}

@test "the output of a spooled job comes back, with the include and with the template" {
    local first
    link_configuration
    for first in 'include : /usr/share/htmpirun/htmpirun.sub' 'use template : MPI(2)'; do
        printf '%s\n' "$first" 'machine_count = 2' 'arguments = --mpi none printenv HTMPI_RANK' \
            queue >job.sub
        submit_file job.sub -spool
        wait_for has_completed
        as_user condor_transfer_data "$JOB"
        assert_equal "$(sort "mpi.$JOB.0.out" | xargs)" '0 1'
        assert_empty "mpi.$JOB.0.err"
    done
}

@test "container_image makes a container job for the dedicated scheduler, wherever its line is" {
    local include='include : /usr/share/htmpirun/htmpirun.sub' image='container_image = a.sif' lines
    link_configuration
    touch a.sif
    for lines in "$image|$include" "$include|$image" "use template : MPI(2)|$image"; do
        tr '|' '\n' <<<"$lines|machine_count = 2|hold = true|queue" >job.sub
        submit_file job.sub 2>warnings
        assert_empty warnings
        assert_equal "$(job_attribute 'WantContainer && WantParallelScheduling && MaxHosts == 2 &&
            ContainerImage == "a.sif" && TransferExecutable =!= false')" true
    done
    run ! submit_file job.sub -append 'universe = parallel'
    assert_has <(echo "$output") 'container_image does not work with universe = parallel'
}

@test "an openmpiscript job is moved, sees all its GPUs, and is told how to opt out" {
    link_configuration
    submit_script openmpiscript 'machine_count = 2' 'request_cpus = 2' 'request_gpus = 2'
    assert_empty warnings
    assert_equal "$(job_attribute ParallelShutdownPolicy)" WAIT_FOR_ALL
    wait_job
    assert_exit 0
    assert_ranks 'length == 4 and all(.env.CUDA_VISIBLE_DEVICES | split(",") | length == 2)'
    assert_has log 'htmpirun.*openmpiscript|openmpiscript.*htmpirun'
    assert_has log 'KeepOpenmpiscript'
}

@test "a moved job's ranks have the threads and GPUs that they have under openmpiscript" {
    link_configuration
    for options in '-np 2 -npernode 1' '-np 1' '-np 4 --map-by node' '--bind-to none'; do
        submit_script openmpiscript 'machine_count = 2' 'request_cpus = 4' 'request_gpus = 2' "arguments = $options probe"
        wait_job
        assert_exit 0
        assert_ranks 'all(.env | .OMP_NUM_THREADS == "4" and (.CUDA_VISIBLE_DEVICES | split(",") | length == 2))'
        assert_ranks 'all(.cpus | length == $all)' --argjson all "$(nproc)"
    done
}

@test "a job that is spooled to the access point is moved too" {
    link_configuration
    submit_script openmpiscript 'hold = true'
    submit_file job.sub -spool -append 'hold = false'
    assert_equal "$(job_attribute Cmd)" /usr/bin/htmpirun
    wait_for has_completed
    assert_equal "$(job_attribute ExitCode)" 0
    as_user condor_transfer_data "$JOB"
    assert_ranks 'length == 1'
}

has_completed() {
    [[ $(job_attribute JobStatus) == 4 ]]
}

@test "a moved job keeps its own shutdown policy" {
    link_configuration
    submit_script openmpiscript 'MY.ParallelShutdownPolicy = "WAIT_FOR_NODE0"' 'hold = true'
    assert_equal "$(job_attribute Cmd)" /usr/bin/htmpirun
    assert_equal "$(job_attribute ParallelShutdownPolicy)" WAIT_FOR_NODE0
}

@test "a user who opts out runs their own script" {
    link_configuration
    submit_script openmpiscript 'MY.KeepOpenmpiscript = true'
    assert_empty warnings
    wait_job
    assert_has out.0 'the script itself ran'
}

@test "other scripts, other universes and jobs with unknown options of mpirun are left alone" {
    link_configuration
    assert_left_alone my-openmpiscript
    assert_left_alone openmpiscript 'universe = vanilla'
    assert_left_alone openmpiscript 'arguments = --mca plm_rsh_agent rsh probe'
    assert_left_alone openmpiscript 'arguments = -n 2 --map-by dist probe'
    assert_left_alone openmpiscript "arguments = \"'-np' 2 '--xterm' 1 probe\""
}

@test "a copy of openmpiscript that is left alone gets a warning that says why" {
    link_configuration
    assert_left_alone openmpiscript.sh
    assert_has <(xargs <warnings) 'not named openmpiscript.*executable = /usr/bin/htmpirun'
    assert_left_alone openmpiscript 'arguments = --xterm 1 probe'
    assert_has <(xargs <warnings) 'its options for mpirun'
    assert_left_alone openmpiscript.sh 'MY.KeepOpenmpiscript = true'
    assert_empty warnings
    assert_left_alone solver.sh
    assert_empty warnings
}

@test "a job that begins with known options of mpirun is moved, and they keep their meaning" {
    link_configuration
    submit_script openmpiscript 'request_cpus = 2' "arguments = \"--mca btl tcp,self,sm \
        --oversubscribe -x 'WHO=a b' --map-by ppr:2:node:PE=1 --bind-to core '-c' 1 probe : probe\""
    assert_equal "$(job_attribute Cmd)" /usr/bin/htmpirun
    wait_job
    assert_exit 0
    assert_ranks '[sort_by(.rank)[].env.WHO] | .[0] == "a b" and length > 1 and (.[1:] | all(. == null))'
}

@test "the warn-only stage warns at submission and moves nothing" {
    pool_config access 'HTMPIRUN_WARN_ONLY = true'
    link_configuration
    assert_left_alone openmpiscript
    assert_has warnings 'soon run openmpiscript jobs with htmpirun.*KeepOpenmpiscript'
    assert_left_alone openmpiscript 'MY.KeepOpenmpiscript = true'
    assert_empty warnings
}
