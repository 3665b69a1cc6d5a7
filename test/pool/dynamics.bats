#!/usr/bin/env bats
# Spawns, ports and names, with no option that announces them. The hosts and MPIs are real, and
# HTCondor is a stand-in.
# shellcheck disable=SC2016,SC2034 # the dollars of the scripts; what by_hand.bash reads

load helpers
load by_hand

setup_file() {
    pool_boot ep1 ep2
}

use() { # MPI
    use_mpi "$1"
    program dynamic
    install dynamic "$SHARED"
    printf '#!/bin/sh\n./dynamic "$@"\n' | install /dev/stdin "$SHARED/wrapper"
    printf '#!/bin/bash\n(exec -a "$0" ./dynamic "$@")\n[ "$2" != - ] || ./dynamic "$@"\n' |
        install /dev/stdin "$SHARED/twice" # its copies run two programs
    start_chirp
    defer stop_chirp
    printf '%s = 2\n' Cpus RequestCpus >"$SHARED/ad"
}

expect() { # STATUS ARGUMENT...
    start_nodes 'ep1 ep2' --start-timeout 30 --ranks-per-node 1 "${@:2}"
    await_nodes
    assert_equal "${STATUSES[*]} (${*:2})" "$1 $1 (${*:2})"
    (($1 != 0)) || assert_has out.0 '^(0: )?done$'
}

says() {
    assert_has <(tr -d '\0' <err.0 | grep '^htmpirun: ' | tail -n 1) "$1"
}

serves_dynamics() {
    use "$1"
    for deed in spawn multiple nested publish; do
        expect 0 ./wrapper $deed 3
    done
    expect 0 -x MPIR_CVAR_CH4_NETMOD=ofi dynamic connect # MPICH's UCX has no ports between hosts
    expect 0 --label -x WORKERS_HOST=ep2 dynamic spawn 2
    assert_equal "$(grep -c '1\.[01].*ep2' out.0)" 2
    expect 0 -n 1 -x WORKERS_HOST=ep2:2,ep1 dynamic spawn 3 : -n 1 -x WORKERS_HOST=ep1 dynamic spawn 3
    assert_equal "$(cut -d. -f1 out.0 | sort | xargs)" 'done ep1 ep2 ep2'
    expect 139 ./wrapper crash 1
    says "spawned world 1's rank 0 .*signal 11"
    expect 7 ./wrapper abort 1
    says "spawned world 1's rank 0 .*(called MPI_Abort with code|status) 7"
    expect 1 ./wrapper shirk 1
    says "spawned world 1's rank 0 exited without MPI_Init"
    expect 3 --keep-going dynamic quit 3
    assert_has out.0 '^done$'
    expect 0 -x WORKERS_HOST=127.0.0.1 dynamic spawn 2
    assert_equal "$(cut -d. -f1 out.0 | sort | xargs)" 'done ep1 ep1'
    for deed in spawn quit; do
        expect 1 -x WORKERS_HOST=ep2 ./twice $deed 1
        says "spawned world 1's rank 0 (began a second MPI program|exited without MPI_Finalize)"
    done
    expect 125 --spawn no dynamic spawn
    says 'although the step has --spawn no'
    assert_no_leftovers
}

# ep2 has no rank, so no fence tells it that the parent's next program has another port.
tells_programs_apart() {
    start_nodes 'ep1 ep2' -n 1 -x WORKERS_HOST=ep2 sh -ec \
        'for port in 2000 3000 4000; do OMPI_MCA_btl_tcp_port_min_v4=$port ./dynamic spawn 2; done'
    await_nodes
    assert_equal "${STATUSES[*]} $(grep -c '^done$' out.0)" '0 0 3'
    assert_empty err.0
    expect 1 dynamic exec 1
    says "spawned world 1's rank 0 began a second MPI program"
}

@test "ranks spawn, publish and connect, and a child's failure is named, under Open MPI 5" {
    serves_dynamics ompi5
    tells_programs_apart
}

@test "ranks spawn, publish and connect, and a child's failure is named, under Open MPI 4.1" {
    serves_dynamics ompi4
    tells_programs_apart
    expect 0 --mca pmix_base_exchange_timeout 1 dynamic knock
}

@test "ranks spawn, publish and connect, and a child's failure is named, under MPICH" {
    serves_dynamics mpich4
}

@test "spawns follow each other without a pause" {
    use ompi4
    expect 0 dynamic spawn 2 20
    use_mpi ompi5
    install dynamic "$SHARED"
    expect 0 dynamic spawn 2 5
}

@test "a script's steps of Python run side by side, and one that spawns gets the job's free CPUs" {
    use ompi5
    cat >"$SHARED/meet.py" <<'PYTHON'
import glob, os, time
from concurrent import futures
open("here." + str(os.getpid()) + os.uname().nodename, "w").close()
while len(glob.glob("here.*")) < 4:
    time.sleep(0.05)
PYTHON
    cat >"$SHARED/steps.sh" <<'SCRIPT'
for step in 1 2 3 4; do mpirun -n 1 python3 meet.py & done
wait
WORKERS_HOST=ep2 mpirun -n 1 ./wrapper spawn 2
SCRIPT
    start_nodes 'ep1 ep2' --script steps.sh
    await_nodes
    assert_equal "${STATUSES[*]} $(sort out.0 | cut -d. -f1 | xargs)" '0 0 done ep2 ep2'
}
