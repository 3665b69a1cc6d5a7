#!/usr/bin/env bats
# Ranks that the launcher serves itself. The hosts and MPIs are real, and HTCondor is a stand-in.
# RACE_ROUNDS repeats what could be a race.
# shellcheck disable=SC2016 # the dollars of the ranks' shells

load helpers
load by_hand

setup_file() {
    pool_boot ep1 ep2
}

use() { # MPI PROGRAM...
    use_mpi "$1"
    program misbehave "${@:2}"
    install -t "$SHARED" probe misbehave "${@:2}"
    start_chirp
    defer stop_chirp
    NODE_ENV=(HTMPI_LAUNCH=direct)
}

# Two ranks on each node: two nodes on ep1, and then one on ep2.
start() { # ARGUMENT...
    start_nodes 'ep1 ep1 ep2' --start-timeout 30 --ranks-per-node 2 "$@"
}

expect() { # STATUS ARGUMENT...
    start "${@:2}"
    await_nodes
    tr -d '\0' <err.0 >err
    assert_equal "${STATUSES[*]} (${*:2})" "$1 $1 $1 (${*:2})"
}

says() {
    assert_has <(grep '^htmpirun: ' err | tail -n 1) "$1"
}

MPIRUNS='mpirun|mpiexec.*|prterun|[op]rted|hydra.*|htmpirun-rank'

keeps_everything() { # MPI VARIABLES
    use "$1" exchange
    expect 0 --report probe
    assert_has err '^launch: direct, since --launch says so$'
    assert_ranks 'map([.rank, .size, .shared_size]) == [range(6) | [., 6, (if . < 4 then 4 else 2 end)]]'
    assert_ranks 'all((.cpus | map(tostring) | join(",")) == .env.HTMPI_RANK_CPUS)'
    assert_ranks 'all(.ancestors[0].name == "htmpirun")'
    local show=(sh -c 'echo $HTMPI_RANK $(printenv "$@")' - "${@:2}")
    expect 0 --launch mpirun "${show[@]}"
    sort out.0 >under-mpirun
    expect 0 "${show[@]}"
    assert_equal "$(sort out.0)" "$(cat under-mpirun)"
    assert_equal "$(wc -w <out.0)" $((6 * $#))
    expect 0 exchange
    assert_empty err
    assert_no_leftovers
}

OPEN_MPIS=(OMPI_COMM_WORLD_{RANK,SIZE,LOCAL_RANK,LOCAL_SIZE,NODE_RANK} OMPI_UNIVERSE_SIZE)

@test "ranks keep their places, their shared memory and mpirun's variables, under Open MPI 5" {
    keeps_everything ompi5 "${OPEN_MPIS[@]}"
}

@test "ranks keep their places, their shared memory and mpirun's variables, under Open MPI 4.1" {
    keeps_everything ompi4 "${OPEN_MPIS[@]}"
}

@test "ranks keep their places, their shared memory and mpirun's variables, under MPICH" {
    keeps_everything mpich PMI_RANK PMI_SIZE MPI_LOCALRANKID MPI_LOCALNRANKS
}

endings() {
    use "$1"
    for ((round = 0; round < ${RACE_ROUNDS:-1}; round++)); do
        expect 42 misbehave 2 abort 42
        says 'node 1 .*rank 2 called MPI_Abort with code 42;'
        expect 1 misbehave 5 abort 0
        says 'node 2 .*rank 5 called MPI_Abort with code 0;'
        expect 1 misbehave 4 exit 0
        says 'node 2 .*rank 4 exited without MPI_Finalize'
        expect 14 misbehave 4 exit 14
        says 'rank 4 .* exited with status 14; see its output$'
        expect 139 misbehave 5 crash
        says 'rank 5 .*signal 11'
        expect 1 misbehave 4 shirk 0
        says 'node 2 .*rank 4 exited without MPI_Init, while rank [0-5] waits for it'
    done
    expect 6 misbehave 1 error # MPI_ERR_RANK
    says 'rank 1 .*MPI error'
    expect 3 --keep-going misbehave 1 quit 3
    assert_equal "$(grep -c finishes out.0)" 5
    expect 3 --keep-going misbehave 1 shirk 3
    expect 0 true
    assert_empty err
    assert_no_leftovers
}

@test "each way for a rank to end is named exactly, under Open MPI 5" {
    endings ompi5
}

@test "each way for a rank to end is named exactly, under Open MPI 4.1" {
    endings ompi4
}

@test "each way for a rank to end is named exactly, under MPICH" {
    endings mpich
}

@test "a failed step's files in /dev/shm are removed, but not one that is in use or older, under MPICH 5" {
    use mpich5
    defer on ep1 rm -f /dev/shm/mpich_shm_{old,used}
    pool user ep1 touch /dev/shm/mpich_shm_old
    sleep 1
    start misbehave 1 wait
    wait_for have_started
    assert_has <(on ep1 ls /dev/shm) '^mpich_shm_[0-9a-f]+_0$'
    pool user ep1 sh -c 'exec sleep 59 >/dev/shm/mpich_shm_used' 3>&- &
    wait_for on ep1 pgrep --full --exact 'sleep 59'
    on ep2 pkill -KILL --exact misbehave
    await_nodes
    assert_equal "$(on ep1 ls /dev/shm | xargs)" 'mpich_shm_old mpich_shm_used'
    on ep1 pkill --full --exact 'sleep 59'
    on ep1 rm /dev/shm/mpich_shm_{old,used}
    expect 1 misbehave 4 shirk 0
    assert_no_leftovers
}

@test "MPICH goes direct, unless a setting needs Hydra" {
    use mpich dynamic
    NODE_ENV=()
    expect 0 --report dynamic publish
    assert_has err '^launch: direct, since that is the default for MPICH$'
    assert_has out.0 '^done$'
    expect 0 --dry-run -x MPIEXEC_TIMEOUT=9 probe
    assert_has out.0 '^launch: mpirun, since only it can honour MPIEXEC_TIMEOUT$'
    expect 2 --launch direct --mpirun-arg -verbose probe
    says 'verbose cannot be honoured without mpirun'
}

@test "several programs have mpirun's variables, and its tags can be had" {
    use ompi5
    local show=(sh -c 'echo $HTMPI_RANK $OMPI_NUM_APP_CTX $OMPI_APP_CTX_NUM_PROCS')
    expect 0 --launch mpirun -n 1 "${show[@]}" : -n 5 "${show[@]}"
    sort out.0 >under-mpirun
    assert_has under-mpirun '^2 2 '
    expect 0 -n 1 "${show[@]}" : -n 5 "${show[@]}"
    assert_equal "$(sort out.0)" "$(cat under-mpirun)"
    expect 0 --mpirun-arg --tag-output echo tagged
    assert_has out.0 '^\[1,5\]<stdout>: ?tagged$'
}

has_sessions() {
    use "$1" sessions
    expect 0 sessions
    assert_equal "$(sort out.0 | xargs)" 'all 6 15 even 3 6 odd 3 9'
    start_nodes ep1 --ranks-per-node 4 sessions
    await_nodes
    assert_equal "${STATUSES[*]} $(sort out.0 | xargs)" '0 all 4 6 even 2 2 odd 2 4'
}

@test "sessions make communicators of some ranks and of all, on two hosts and on one, under Open MPI 5" {
    has_sessions ompi5
}

@test "sessions make communicators of some ranks and of all, on two hosts and on one, under MPICH" {
    has_sessions mpich
}

# In `alone all`, rank 0 leaves its first session when the others are well into their second.
@test "a process may open one session after another, under Open MPI 5" {
    use ompi5 sessions
    for ((round = 0; round < ${RACE_ROUNDS:-1}; round++)); do
        expect 0 sessions all all
        assert_equal "$(grep -c '^all 6 15$' out.0)" 2
    done
    expect 0 sessions alone all
    assert_has out.0 '^all 6 15$'
    start_nodes ep1 --ranks-per-node 4 sessions alone all
    await_nodes
    assert_equal "${STATUSES[*]} $(sort out.0 | xargs)" '0 all 4 6 even 2 2 odd 2 4'
}

@test "a process may open one session after another, also without the other ranks, under MPICH" {
    use mpich4 sessions # in 4.0 and 5, opening a session waits for all ranks
    for command in './sessions alone all all' 'sh wrapper' '--pmi-fd sh wrapper'; do
        echo './sessions alone all all; exit' >"$SHARED/wrapper"
        # shellcheck disable=SC2086 # several words
        expect 0 $command
        assert_equal "$(grep -c '^all 6 15$' out.0)" 2
    done
    expect 0 sh -c '[ $HTMPI_RANK != 0 ] || ./sessions alone'
    expect 1 sh -c './sessions all $([ $HTMPI_RANK = 4 ] || echo all)'
    says 'rank 4 exited without MPI_Init, while rank [0-5] waits for it'
}

fetches_on_demand() {
    use "$1" exchange
    expect 0 --mca pmix_base_async_modex 1 --mca pmix_base_collect_data 0 exchange
    assert_ranks '.[0].size == 6'
}

@test "ranks fetch each other's addresses on demand, under Open MPI 5" {
    fetches_on_demand ompi5
}

@test "ranks fetch each other's addresses on demand, under Open MPI 4.1" {
    fetches_on_demand ompi4
}

CLOSER=(python3 -c 'import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))')

behind_wrappers() {
    use "$1"
    expect 0 "${CLOSER[@]}" ./probe
    assert_ranks 'length == 6 and all(.size == 6 and .shared_size > 1)'
    expect 42 "${CLOSER[@]}" ./misbehave 3 abort 42
    says 'rank 3 called MPI_Abort with code 42;'
    expect 1 sh -c './misbehave 4 exit 0; sleep 1' # its peers may fail before its wrapper ends
    says 'rank 4 exited without MPI_Finalize'
    for launch in direct mpirun; do
        expect 125 --launch $launch python3 -c \
            'import subprocess; subprocess.run("./probe", env={"OMPI_MCA_ess_singleton_isolated": "1", "HOME": "/tmp"})'
        says 'rank [0-5] loaded libmpi.* without the variables .* a job of one'
    done
    expect 1 sh -c './misbehave 4 shirk 0; true'
    says 'rank 4 exited without MPI_Init'
}

@test "a wrapper may close descriptors, and one that drops the variables fails the step, under MPICH" {
    behind_wrappers mpich
}

@test "a program that exits behind a wrapper is blamed, and not the peers that notice, under Open MPI 5" {
    use ompi5
    for _ in $(seq "${RACE_ROUNDS:-3}"); do
        expect 1 sh -c './misbehave 4 exit 0; sleep 1'
        says 'rank 4 exited without MPI_Finalize'
    done
}

@test "--pmi-fd serves a wrapper that leaves the network, or passes on PMI_FD alone" {
    use mpich
    expect 0 --pmi-fd sh -c 'exec env -i PMI_FD=$PMI_FD PMI_RANK=$PMI_RANK PMI_SIZE=$PMI_SIZE ./probe'
    assert_ranks 'length == 6 and all(.size == 6)'
    for options in -rn '-r -n' '-r --net'; do
        # shellcheck disable=SC2086 # one or two words
        start_nodes ep1 --ranks-per-node 2 --pmi-fd unshare $options ./probe
        await_nodes
        assert_equal "${STATUSES[*]}" 0
        sed -i '/ UCX /d' out.0 # it misses the network
        assert_ranks 'length == 2 and all(.size == 2)'
    done
}

@test "parameters that only Open MPI's mpirun carries out are refused, wherever they stand" {
    use ompi4
    echo 'mca_base_env_list = A=1' >"$SHARED/mine.conf"
    expect 2 -x OMPI_MCA_mca_base_param_files=/shared/mine.conf probe
    says 'mca_base_env_list=A=1, from /shared/mine.conf, cannot be honoured without mpirun'
    expect 2 -x OMPI_MCA_mca_base_env_list=A=1 probe
    says 'mca_base_env_list.* cannot be honoured without mpirun'
    for parameter in mca_base_envar_file_prefix orte_allowed_exit_without_sync; do
        expect 2 --mca "$parameter" 1 probe
        says "mca $parameter 1 cannot be honoured without mpirun"
    done
    expect 0 --launch mpirun --mca mca_base_env_list A=1 printenv A
    assert_equal "$(xargs <out.0)" '1 1 1 1 1 1'
}

@test "a wrapper may close descriptors, and one that drops the variables fails the step, under Open MPI 4.1" {
    behind_wrappers ompi4
    expect 1 --launch mpirun sh -c './misbehave 4 shirk 0; true'
    says 'rank 4 exited without MPI_(Init|Finalize)' # mpirun may notice first, and does not say which
    expect 0 env -i python3 -c pass
    assert_empty err
    install /bin/true "$SHARED/podman" # a stand-in
    expect 0 ./podman run image
    says 'no rank has joined the job, '
}

runs_programs_in_a_row() {
    use "$1"
    expect 0 sh -c './probe && ./probe'
    assert_ranks 'length == 12 and all(.size == 6)'
    expect 1 sh -c './probe; [ $HTMPI_RANK = 4 ] || ./probe'
    says 'rank 4 exited without MPI_Init, while rank [0-5] waits for it in a further program'
    expect 1 sh -c './misbehave $HTMPI_RANK exit 3; ./probe'
    says 'rank [0-5] (began a second MPI program before its first had called|exited without) MPI_Finalize'
}

@test "a wrapper may run several programs, if every rank runs each to its end, under Open MPI 5" {
    runs_programs_in_a_row ompi5
}

@test "a wrapper may run several programs, if every rank runs each to its end, under MPICH" {
    runs_programs_in_a_row mpich
    expect 1 --pmi-fd sh -c './misbehave $HTMPI_RANK exit 3; ./probe'
    says 'rank [0-5] began a second MPI program'
}

@test "programs in a row find each other although the PMIx server's main thread is often preempted" {
    use ompi5 exchange
    expect 0 sh -ec 'chrt --idle --pid 0 $(pgrep -x htmpirun-pmix); for i in $(seq 20); do ./exchange; done'
}

@test "ranks of two kinds of MPI fail the step" {
    use ompi4
    mv "$SHARED"/{probe,open}
    use_mpi mpich
    install probe "$SHARED"
    expect 125 -n 5 ./probe : -n 1 ./open
    says 'rank 5 speaks PMIx, as Open MPI does, but rank [0-4] PMI-1'
}

@test "ranks that load an MPI and never join fail the step, unless --mpi none says that they will not" {
    use ompi5
    local loads=(python3 -c 'import ctypes, time; ctypes.CDLL("libmpi.so.40"); time.sleep(1)')
    expect 125 "${loads[@]}"
    says 'loaded libmpi.so.40.*, but no rank has joined the job; give --mpi none'
    NODE_ENV=()
    expect 0 --mpi none "${loads[@]}"
}

have_started() {
    (($(grep -c waits out.0) == 6))
}

# The test hosts' `nobody` runs a real MPI program with all of a rank's variables.
keeps_strangers_out() {
    use "$1"
    rm -f "$SHARED"/{go,stolen*}
    start sh -c 'env -0 >stolen.$HTMPI_RANK; echo waits; until [ -e go ]; do sleep 0.05; done; exec ./probe'
    wait_for have_started
    on ep1 ss -Hltnp >listeners
    assert_has listeners '127\.0\.0\.1:.*htmpirun'
    prints_nothing awk '$4 !~ /^127\.0\.0\.1:/' listeners
    assert_equal "$(on ep1 pgrep --count --exact "$MPIRUNS")" 0
    local variables
    mapfile -d '' variables <"$SHARED/stolen.1"
    run ! on ep1 setpriv --reuid nobody --regid nogroup --clear-groups \
        timeout --signal KILL 3 env -i "${variables[@]}" HOME=/tmp TMPDIR=/tmp /shared/probe
    touch "$SHARED/go"
    await_nodes
    assert_equal "${STATUSES[*]}" '0 0 0'
    sed -i '/^waits/d' out.0
    assert_ranks 'length == 6 and (map(.uid) | unique | length) == 1'
}

@test "only the loopback is listened on, and another user cannot pose as a rank, under Open MPI 5" {
    keeps_strangers_out ompi5
}

@test "only the loopback is listened on, and another user cannot pose as a rank, under MPICH" {
    keeps_strangers_out mpich
}

listens_under_mpirun() { # HOSTS PATTERN
    start_nodes "$1" --launch mpirun --ranks-per-node $((6 / $(wc -w <<<"$1"))) misbehave 1 wait
    wait_for have_started
    on ep1 ss -Hltnp | grep -E '"(prterun|prted|mpirun|orted)"' >listeners
    on ep1 pkill --oldest --exact htmpirun
    await_nodes
    assert_has listeners ' 127\.0\.0\.1[:%]'
    prints_nothing awk -v allowed="$2" '$4 !~ allowed' listeners
}

@test "mpirun listens on the job's interface alone, and on one host on the loopback" {
    use ompi5
    for mpi in ompi5 ompi4; do
        use_mpi $mpi
        install misbehave "$SHARED"
        listens_under_mpirun ep1 '^127[.]0[.]0[.]1|%lo:'
        listens_under_mpirun 'ep1 ep2' '^127[.]0[.]0[.]1|%(lo|eth0):'
    done
}

serves_steps() {
    use "$1"
    cat >"$SHARED/steps.sh" <<'SCRIPT'
servers() { echo "servers $(pgrep --exact htmpirun-pmix | xargs)" >&2; }
for step in 1 2 3; do htmpirun probe && htmpirun true && servers; done
htmpirun misbehave 1 abort 5
servers
htmpirun probe && servers
SCRIPT
    expect 0 --script steps.sh
    assert_ranks 'length == 24 and all(.size == 6 and .shared_size > 1)'
    assert_has <(grep ^servers err | uniq -c | xargs) '^3 servers [0-9]+ 1 servers 1 servers [0-9]+$'
    assert_no_leftovers
}

@test "one PMIx server serves a script's steps until one fails, under Open MPI 5" {
    serves_steps ompi5
}

@test "one PMIx server serves a script's steps until one fails, under Open MPI 4.1" {
    serves_steps ompi4
}

@test "a PMIx server that dies fails the step at once" {
    use ompi5
    start misbehave 1 wait
    wait_for have_started
    on ep2 pkill -KILL --exact htmpirun-pmix
    await_nodes
    assert_equal "${STATUSES[*]}" '125 125 125'
    assert_has err.0 '^htmpirun: node 2 .*the PMIx server was killed by signal 9'
    assert_no_leftovers
}

# Leaves the hosts the MPIs' libraries, as a program that brings its own would, but no mpirun.
hide_mpiruns() {
    local host
    for host in ep1 ep2; do
        on "$host" sh -c 'mkdir /hidden; cd /usr/bin; mv mpirun* mpiexec* prte* hydra* /hidden'
        defer on "$host" sh -c 'mv /hidden/* /usr/bin; rmdir /hidden'
    done
    # shellcheck disable=SC2034 # start_nodes reads them
    MPI_PREFIX='' NODE_ENV=()
}

@test "hosts without any mpirun run both kinds of program, also where they cannot see which it is" {
    use ompi5
    mv "$SHARED"/{probe,open}
    use_mpi mpich
    install probe "$SHARED"
    hide_mpiruns
    for program in open probe; do
        expect 0 --report "$program"
        assert_has err '^launch: direct, since node 0 has no mpirun for the program$'
        assert_ranks 'length == 6 and all(.size == 6 and .shared_size > 1)'
        expect 0 --container yes "$program"
        assert_ranks 'length == 6 and all(.size == 6 and .shared_size > 1)'
        assert_empty err
    done
    expect 125 --launch mpirun probe
    says 'no MPI in '
    expect 125 --mpi mpich open
    says "open needs Open MPI's .* each rank would run alone; leave out --mpi$"
    for program in open probe true; do
        expect 2 -x MPIEXEC_TIMEOUT=1 "$program"
        says 'MPIEXEC_TIMEOUT cannot be honoured, as this node has no mpirun'
    done
    expect 2 --mca rmaps_base_mapping_policy node open
    says 'rmaps_base_mapping_policy node cannot be honoured'
    expect 2 --mca pml ob1 probe
    says 'mca is for Open MPI'
    expect 0 --mca orte_tag_output 1 echo tagged
    assert_has out.0 '^\[1,5\]<stdout>:tagged$'
}

@test "a host without PMIx says what to install, unless the program does without it" {
    use ompi4
    need 'this build carries PMIx' grep -q libpmix.so.2 "$HTMPIRUN"
    for host in ep1 ep2; do
        on "$host" sh -c 'mv /usr/lib/*/pmix2 /hidden-pmix'
        defer on "$host" sh -c 'mv /hidden-pmix /usr/lib/$(gcc -dumpmachine)/pmix2'
    done
    expect 125 probe
    says 'a direct launch needs PMIx 4.2 to 6.x \(libpmix.so.2: cannot open.*; install its library'
    use_mpi mpich
    install probe "$SHARED"
    expect 0 --container yes probe
    assert_ranks 'length == 6 and all(.size == 6)'
    assert_empty err
}
