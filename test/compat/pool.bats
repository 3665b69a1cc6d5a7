#!/usr/bin/env bats
# Each release's submit files on a real pool, with the site's files as they are installed today.

load ../pool/helpers

setup_file() {
    pool_gpus execute 4
    pool_boot
    pool_install
    ! can_have_pool || on ap ln -s /usr/share/htmpirun/htmpirun.conf /etc/condor/config.d/50-htmpirun.conf
    pool_start
}

# The job's status, its output, and the files that its nodes returned.
gives_its_result() { # RELEASE NAME
    cp "$BATS_TEST_DIRNAME/$1"/jobs/* .
    submit_file "$2.sub"
    wait_job
    {
        grep -A 1 '^005 ' log | grep -o 'return value [0-9]*'
        LC_ALL=C sort "mpi.$JOB.0.out"
        grep '' from-node.*
    } >result
    diff "$2.out" result
}

@test "a plain submit file of 1.0.0 gives its result" {
    gives_its_result 1.0.0 plain
}

@test "a submit file of 1.0.0 with the include, a set-up file and a script gives its result" {
    gives_its_result 1.0.0 include
}

@test "a submit file of 1.0.0 with the template and an option for mpirun gives its result" {
    gives_its_result 1.0.0 template
}

@test "an openmpiscript job that 1.0.0's transform moved gives its result" {
    gives_its_result 1.0.0 openmpiscript
}
