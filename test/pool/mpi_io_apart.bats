#!/usr/bin/env bats
# MPI-IO where each node works in a folder of its own. The hosts and MPIs are real, and HTCondor is a
# stand-in.

load helpers
load by_hand

setup_file() {
    pool_boot ep1 ep2
}

use() {
    use_mpi "$1"
    program open_file
    install -t "$SHARED" open_file
    start_chirp
    defer stop_chirp
    own_folders ep1 ep2
}

# Two ranks on each host.
expect() { # STATUS ARGUMENT...
    start_nodes 'ep1 ep2' --files off --ranks-per-node 2 "${@:2}"
    await_nodes
    assert_equal "${STATUSES[*]}" "$1 $1"
}

is_ended() { # ARGUMENT...
    expect 125 "$@"
    assert_has err.0 '^htmpirun: MPI_File_open has failed on node 1, .* separate copies of the directory, since .+; MPI-IO needs --files live or a shared file system$'
}

@test "Open MPI 5: a step that hangs in creating a file is ended, with the reason" {
    use ompi5
    is_ended --launch direct /shared/open_file all data
    assert_has err.0 'ranks 0-3 in MPI_File_open'
}

@test "Open MPI 4.1: so is one whose file is on every node" {
    use ompi4
    pool user ep1 touch /work/data
    pool user ep2 touch /work/data
    is_ended --launch mpirun /shared/open_file all data
}

@test "Open MPI 5: so is one in which only some ranks open the file" {
    use ompi5
    is_ended --launch mpirun /shared/open_file odd data
    assert_has err.0 'ranks 0,2 in MPI_Barrier'
}

@test "Open MPI 4.1: an open that fails after a long wait is not left to --hang-timeout" {
    use ompi4
    is_ended --launch direct --hang-timeout 30 /shared/open_file late data 9
}

# These take longer than a hang takes to be ended.

@test "ranks may wait in MPI_File_open for a late peer" {
    use ompi5
    install -d -m 777 "$SHARED/late"
    expect 0 /shared/open_file late /shared/late/data 22
    assert_equal "$(grep -c written out.0)" 4
}

@test "ranks may try again and again to open a file that is absent" {
    use ompi5
    install -d -m 777 "$SHARED/poll"
    expect 0 /shared/open_file poll /shared/poll/data 22
    assert_equal "$(grep -c written out.0)" 4
}
