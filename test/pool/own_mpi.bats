#!/usr/bin/env bats
# Which MPI a program gets, on hosts that have five. The hosts and MPIs are real, and HTCondor is a
# stand-in.
# shellcheck disable=SC2016,SC2034 # the dollars of the ranks' shells; what by_hand.bash reads

load helpers
load by_hand

setup_file() {
    pool_boot ep1 ep2
}

setup() {
    need "the pool's hosts are namespaces, which takes root" can_have_pool
    need "ompi4 comes from conda-forge, which takes micromamba" on ap test -d /opt/ompi4
    cd "$BATS_TEST_TMPDIR" || return
    [[ -f $SHARED/hello.mpich ]] || build 'mpicc.mpich -D_GNU_SOURCE -o hello.mpich $HELLO
        mpicc.openmpi -D_GNU_SOURCE -o hello.ompi5 $HELLO
        $CC4 -o hello.ompi4 $HELLO -Wl,--enable-new-dtags,-rpath,/opt/ompi4/lib'
    PROGRAM_NAMES=(probe) MPI_PREFIX=
    start_chirp
    defer stop_chirp
}

build() { # COMMANDS
    on ap env -C /shared HELLO=/src/examples/hello.c \
        CC4='gcc -D_GNU_SOURCE -I/opt/ompi4/include -L/opt/ompi4/lib -Wl,--no-as-needed -lmpi' sh -ec "$1"
}

script() { # NAME LINE...
    printf '%s\n' '#!/bin/sh' "${@:2}" | install -D /dev/stdin "$SHARED/$1"
}

# One rank on each host, unless the arguments say otherwise.
expect() { # STATUS ARGUMENT...
    start_nodes 'ep1 ep2' --start-timeout 30 "${@:2}"
    await_nodes
    assert_equal "${STATUSES[*]} (${*:2})" "$1 $1 (${*:2})"
}

runs_under() { # DESCRIPTION ARGUMENT...
    expect 0 --report "${@:2}"
    assert_has err.0 "^MPI: +$1"
    assert_has out.0 '^ *rank +1 of +2'
}

@test "an MPICH program gets MPICH, also behind env and timeout, and the report says why" {
    runs_under 'MPICH 4' env A=1 timeout 30 ./hello.mpich
    assert_has err.0 "^note: .*hello.mpich needs MPICH's /.*/libmpich.so.12, so that MPI is used, and not Open MPI 5"
    runs_under 'Open MPI 5' ./hello.ompi5
    assert_lacks err.0 needs
}

# The hosts' default is DEFAULT. Nothing tells the launcher which MPI is behind a script.
forms_one_world() { # MPI DEFAULT
    use_mpi "$1"
    install probe "$SHARED/julia"
    script wrapper 'size=$((1 << 20))' '"$(dirname "$0")/julia"'
    echo 'import subprocess; subprocess.run("./julia", check=True)' >"$SHARED/run.py"
    use_mpi "$2"
    pool_config all 'OPENMPI_INSTALL_PATH = /usr/lib64/openmpi' # HTCondor's own, which does not exist
    NODE_ENV=("PATH=$MPI_PREFIX/bin:/usr/bin")
    local default=$MPI_PREFIX
    MPI_PREFIX=
    expect 0 --dry-run true
    assert_has out.0 "^MPI: .*\($default/bin/"
    for command in ./julia ./wrapper 'python3 run.py --net resnet'; do
        # shellcheck disable=SC2086 # several words
        start_nodes 'ep1 ep2 ep1' --start-timeout 30 $command
        await_nodes
        assert_equal "${STATUSES[*]} ($command)" "0 0 0 ($command)"
        assert_ranks 'map([.rank, .size]) | sort == [range(3) | [., 3]]'
        assert_empty err.0
    done
}

@test "Open MPI 4.1 forms one world on hosts of Open MPI 5 and of MPICH: bare, behind sh and behind Python" {
    forms_one_world ompi4 ompi5
    forms_one_world ompi4 mpich4
}

@test "so does Open MPI 5, on hosts of Open MPI 4.1 and of MPICH" {
    forms_one_world ompi5 ompi4
    forms_one_world ompi5 mpich5
}

@test "so does MPICH 4, on hosts of Open MPI 5 and of MPICH 5" {
    forms_one_world mpich ompi5
    forms_one_world mpich4 mpich5
}

@test "so does MPICH 5, on hosts of Open MPI 4.1 and of MPICH 4" {
    forms_one_world mpich5 ompi4
    forms_one_world mpich5 mpich4
}

@test "a program of MPI's standard ABI forms one world" {
    on ap env MPICH_CC=gcc /opt/mpich5/bin/mpicc -mpi-abi -D_GNU_SOURCE -o /shared/abi /src/examples/hello.c \
        -Wl,-rpath,/opt/mpich5/lib
    assert_has <(on ap ldd /shared/abi) libmpi_abi
    runs_under 'MPICH 5' ./abi
}

@test "a name that a shared library publishes is served" {
    build 'mpicc.mpich -shared -fPIC -o libdynamic.so /src/test/programs/dynamic.c
        gcc -o publishes -L. -ldynamic -Wl,-rpath,\$ORIGIN'
    expect 0 ./publishes publish
    assert_has out.0 '^done$'
}

@test "an MPI is found through another library, and through Fortran's bindings" {
    cat >"$SHARED/fortran.c" <<'C'
#include <mpi.h>
#include <stdio.h>
void mpi_init_(), mpi_comm_rank_(), mpi_comm_size_(), mpi_finalize_();
int main(void)
{
    int world = MPI_COMM_WORLD, rank, size, error;
    mpi_init_(&error), mpi_comm_rank_(&world, &rank, &error), mpi_comm_size_(&world, &size, &error);
    printf("rank %d of %d\n", rank, size), mpi_finalize_(&error);
}
C
    build 'mpicc.mpich -D_GNU_SOURCE -shared -fPIC -o libhello.so $HELLO
        gcc -o indirect -L. -lhello -Wl,-rpath,\$ORIGIN
        gcc -o fortran fortran.c -I/usr/include/$(gcc -dumpmachine)/mpich -lmpichfort'
    runs_under 'MPICH 4' ./indirect
    runs_under 'MPICH 4' ./fortran
}

@test "the install is the one that the run path or LD_LIBRARY_PATH leads to" {
    build '$CC4 -o bare $HELLO'
    script wrapper 'ROOT=/opt/ompi4' 'export LD_LIBRARY_PATH=$ROOT/lib:$LD_LIBRARY_PATH' ./bare
    runs_under 'Open MPI 4.*/opt/ompi4/bin' ./hello.ompi4
    runs_under 'Open MPI 4.*/opt/ompi4/bin' env LD_LIBRARY_PATH=/opt/ompi4/lib ./bare
    expect 0 ./wrapper
    assert_has out.0 '^rank 1 of 2'
}

@test "a named MPI of another kind is refused, unless there is one rank" {
    expect 125 --mpi-prefix /usr ./hello.mpich
    assert_has err.0 "^htmpirun: node . .*hello.mpich needs MPICH's .*, so under Open MPI 5.* each rank would run alone"
    assert_empty out.0
    expect 125 --mpi openmpi ./hello.mpich
    assert_has err.0 'each rank would run alone; leave out --mpi$'
    expect 0 --mpi-prefix /usr -n 1 ./hello.mpich
    assert_empty err.0
}

@test "a named MPI that is not the one that the program will load gets a warning" {
    expect 0 --dry-run --mpi-prefix /usr ./hello.ompi4
    assert_has out.0 '/opt/ompi4/lib/libmpi.so.40, which is not part of Open MPI 5'
    expect 0 --mpi-prefix /opt/ompi4 ./hello.ompi4
    assert_empty err.0
}

@test "a node without ranks need not have the program" {
    on ep1 cp /shared/hello.mpich /tmp/only-here
    expect 0 -n 1 /tmp/only-here
    assert_has out.0 '^rank 0 of 1'
}

@test "the user's own programs and libraries win over those in the MPI's folders" {
    script mine/ompi_info 'echo mine'
    echo 'int mine(void) { return 0; }' >"$SHARED/mine.c"
    echo 'int mine(void); int main(void) { return mine(); }' >"$SHARED/main.c"
    [[ -e $(pool root ap)/opt/ompi4/lib/libgomp.so.1 ]]
    build 'gcc -shared -o mine/libgomp.so.1 -Wl,-soname,libgomp.so.1 mine.c
        gcc -o by-variable main.c mine/libgomp.so.1
        $CC4 -o by-run-path main.c mine/libgomp.so.1 -Wl,--enable-new-dtags,-rpath,/shared/mine'
    expect 0 --mpi-prefix /opt/ompi4 ./by-run-path
    expect 0 --mpi-prefix /opt/ompi4 -x LD_LIBRARY_PATH=/shared/mine ./by-variable
    expect 0 --mpi-prefix /opt/ompi4 -n 1 -x PATH=/shared/mine:/usr/bin sh -c 'ompi_info; command -v mpicc'
    assert_equal "$(xargs <out.0)" 'mine /opt/ompi4/bin/mpicc'
    expect 0 -n 1 sh -c './hello.ompi4 >/dev/null; command -v mpicc; echo ${LD_LIBRARY_PATH:-unset}'
    assert_equal "$(xargs <out.0)" '/usr/bin/mpicc unset'
}

@test "a named MPI outranks the system's folders wherever they stand, and its lib is there for plugins" {
    build '$CC4 -o bare $HELLO'
    runs_under 'Open MPI 4' --mpi-prefix /opt/ompi4 -x LD_LIBRARY_PATH="/usr/lib/$(uname -m)-linux-gnu" ./bare
    assert_lacks err.0 'not part of'
    expect 0 --mpi-prefix /opt/ompi4 -n 1 -x PATH=/usr/bin:/shared sh -c \
        './hello.ompi4 >/dev/null; command -v mpicc; echo $LD_LIBRARY_PATH'
    assert_equal "$(xargs <out.0)" '/opt/ompi4/bin/mpicc /opt/ompi4/lib'
}

@test "an mpirun at the end of PATH does not choose the MPI" {
    script tools/mpirun 'exit 9'
    echo 'PATH=$PATH:/shared/tools' >"$SHARED/setup"
    runs_under 'Open MPI 5' --setup setup ./hello.ompi5
}

@test "HTCondor's built-in OPENMPI_INSTALL_PATH yields to PATH, but not in a moved job" {
    local host
    for host in ep1 ep2; do
        on "$host" ln -s /opt/ompi4 /usr/lib64/openmpi
        defer on "$host" rm /usr/lib64/openmpi
    done
    assert_equal "$(on ep1 condor_config_val OPENMPI_INSTALL_PATH)" /usr/lib64/openmpi
    NODE_ENV=(PATH=/opt/mpich/bin:/usr/bin)
    expect 0 --dry-run true
    assert_has out.0 'MPICH 4'
    echo 'HtmpirunMovedFrom = "openmpiscript"' >>"$SHARED/ad"
    expect 0 --dry-run true
    assert_has out.0 'Open MPI 4'
}

# Open MPI 6.0 is not released. This is 5.0 with the daemon's name of 6.0.
@test "an install whose daemon is called ompi-prted is used" {
    local host
    for host in ep1 ep2; do
        on "$host" mv /usr/bin/prted /usr/bin/ompi-prted
        defer on "$host" mv /usr/bin/ompi-prted /usr/bin/prted
    done
    runs_under 'Open MPI 5' ./hello.ompi5
}
