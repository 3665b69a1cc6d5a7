# For tests on a real HTCondor pool (test/rig/pool). Each test file has a pool of its own:
#
#   load helpers
#
#   setup_file() {
#       pool_gpus execute 4
#       pool_up ep1 ep2
#   }
#
#   @test "two hosts run four ranks" {
#       use_mpi ompi4
#       run_job 'arguments = probe' 'request_cpus = 2' "$(nodes_on ep1 ep2)"
#       assert_exit 0
#       assert_ranks 'map(.host) | unique | length == 2'
#       assert_no_leftovers
#   }
#
# The pool, in setup_file. Hosts have 8 CPUs each, and the launcher as /usr/bin/htmpirun.
#   pool_up [--ipv6] [HOST...]    or pool_boot with the same arguments, changes, then pool_start
#   pool_config WHERE LINE...     HTCondor configuration for all, execute, access or one host.
#                                 Inside a test it lasts for that test, and reaches starters,
#                                 shadows and tools; the other daemons need this:
#   pool_reconfig [HOST...]       of all hosts by default
#   pool_gpus WHERE COUNT         HTCondor's simulated GPUs; before the pool starts
#   pool_install                  `make install prefix=/usr` on every host
#   pool ...                      test/rig/pool, for example `pool network`
#
# Hosts. What a test changes on one stays until the file ends, unless it is undone with `defer`.
#   on HOST COMMAND...            as root;  as_user COMMAND...  as the submitter, in the test's folder
#   $(pool root HOST)/PATH        a host's file;  $SHARED  is /shared of every host
#   vary_sandboxes HOST           gives its sandboxes other paths than the other hosts' have
#   allow_ssh                     puts ssh back on every host, for this test
#   forbid WHAT HOST...           takes fuse (/dev/fuse), fusermount or user-namespaces from the jobs that
#                                 start on these hosts, for this test. Every host has all three otherwise
#
# Jobs. A test runs in its own submit folder, where output, error and returned files arrive.
#   use_mpi ompi5|ompi4|mpich     for what follows, as a site would choose it; ompi5 is the default.
#                                 ompi4-ucx and ompi5-ucx have CUDA support, and a UCX with it.
#                                 mpich is Debian's, which cannot spawn; mpich4 and mpich5 are conda-forge's
#   program NAME...               builds test/programs/NAME.c or examples/NAME.c with that MPI, to be
#                                 transferred with every later job. `probe` always is
#   transfer FILE...              the same for any other file
#   submit LINE...                a parallel job of one node that runs htmpirun, but for what the
#                                 lines say; `queue` is added if they have none. Sets $JOB, and writes
#                                 out.NODE, err.NODE and log, or with PREFIX=a. set, a.out.NODE, ...
#   submit_file FILE [ARG...]     a file as it is, but for its event log
#   $(nodes_on HOST...)           the last of the lines: one node on each HOST, in this order. For unequal
#                                 nodes, write every one as HOST:CPUS:GPUS
#   job_attribute EXPRESSION      of $JOB, queued or ended
#   $WAIT_FOR_ALL                 a line: the job lasts until every node has ended
#   wait_event CODE|TEXT [COUNT]  until the event log has so many lines that start with CODE or hold
#                                 TEXT (001 running, 004 evicted, 009 removed, 012 held, 014 a node runs)
#   wait_job                      until the job has terminated;  run_job LINE...  is submit and this
#   assert_exit STATUS            the job's, in the event log
#   assert_ranks FILTER [JQ-OPTION...]   jq, on the array of what `probe` printed
#   assert_no_leftovers           no process of a job and no file in /dev/shm, on any host. HTCondor
#                                 itself clears a slot away; to see the launcher do it, set
#                                 MOUNT_PRIVATE_DEV_SHM = false
#
# The hosts share this machine's CPUs, so every job has OMPI_MCA_mpi_yield_when_idle=1. Setting
# STARTER_JOB_ENVIRONMENT with pool_config replaces that. TEST_LAUNCH=mpirun|direct gives every job
# that --launch, and so does running a file through a link named *.direct.bats. More is in
# test/support/common.bash.

# shellcheck source=test/support/common.bash
source "${BASH_SOURCE[0]%/*}/../support/common.bash"

export POOL_STATE=${BATS_FILE_TMPDIR:-}/pool
export SHARED=$POOL_STATE/shared
export WAIT_FOR_ALL='MY.ParallelShutdownPolicy = "WAIT_FOR_ALL"'
[[ ${BATS_TEST_FILENAME:-} != *.direct.bats ]] || export TEST_LAUNCH=direct
unset PREFIX # the caller's would be taken for that of a job's files

# The pool

pool() {
    "$TOP/test/rig/pool" "$@"
}

on() {
    pool on "$@"
}

as_user() {
    pool user ap "$@"
}

hosts() {
    ls "$POOL_STATE/hosts"
}

can_have_pool() {
    ((EUID == 0)) && unshare --net --mount --pid --fork true
}

pool_config() {
    pool config "$@"
}

pool_gpus() {
    pool_config "$1" 'use feature : GPUs' "GPU_DISCOVERY_EXTRA = -extra -simulate:1,$2" \
        'STARTD_CRON_JOBLIST ='
}

# bats before 1.10 cannot skip from setup_file. So without root these do nothing, and setup skips.
pool_boot() {
    local host
    can_have_pool || return 0
    POOL_OWNER=$$ pool boot "$@"
    # shellcheck disable=SC2016 # HTCondor's macro
    pool_config all 'STARTER_JOB_ENVIRONMENT = "OMPI_MCA_mpi_yield_when_idle=1 $(TEST_MPI_CHOICE) $(TEST_LAUNCH)"'
    pool_config all "TEST_LAUNCH = ${TEST_LAUNCH:+HTMPI_LAUNCH=$TEST_LAUNCH}"
    for host in $(hosts); do
        [[ ! -e $HTMPIRUN ]] || install "$HTMPIRUN" "$(pool root "$host")/usr/bin/"
    done
}

pool_install() {
    local host
    can_have_pool || return 0
    for host in $(hosts); do
        MAKEFLAGS='' make -s -C "$TOP" -o all install BUILD="$BUILD" prefix=/usr \
            DESTDIR="$(pool root "$host")"
    done
}

pool_start() {
    can_have_pool || return 0
    pool start
}

pool_up() {
    pool_boot "$@"
    pool_start
}

has_generation() { # HOST NUMBER
    local daemon=-startd
    [[ $1 != ap ]] || daemon=-schedd
    [[ $(on "$1" condor_config_val "$daemon" TEST_GENERATION) == "$2" ]]
}

pool_reconfig() {
    local generation=$RANDOM$RANDOM host
    RECONFIGURED=${*:-$(hosts)}
    pool_config all "TEST_GENERATION = $generation"
    for host in $RECONFIGURED; do
        on "$host" condor_reconfig >/dev/null
    done
    for host in $RECONFIGURED; do
        wait_for has_generation "$host" "$generation"
    done
}

allow_ssh() {
    local host
    for host in $(hosts); do
        on "$host" ln -s /opt/ssh/ssh /usr/bin/ssh
        defer on "$host" rm /usr/bin/ssh
    done
}

forbid() {
    local host
    for host in "${@:2}"; do
        pool forbid "$host" "$1" || return
        defer pool allow "$host" "$1"
    done
}

# Around each test

pool_setup() {
    need "the pool's hosts are namespaces, which takes root" can_have_pool
    cp -a "$POOL_STATE/config" "$BATS_TEST_TMPDIR/config"
    install -d -o "$(stat -c %u "$POOL_STATE/home")" "$POOL_STATE/home/$BATS_TEST_NUMBER"
    cd "$POOL_STATE/home/$BATS_TEST_NUMBER" || return
    PROGRAM_NAMES=(probe) TRANSFERS=()
    use_mpi ompi5
}

show_what_happened() {
    on ap condor_q -allusers -nobatch
    on ap condor_status -af Name State Activity Cpus GPUs
    tail -n 25 ./*err* ./*log 2>/dev/null | cut -c -300
}

pool_teardown() {
    [[ -d $BATS_TEST_TMPDIR/config ]] || return 0
    [[ -n ${BATS_TEST_COMPLETED:-}${BATS_TEST_SKIPPED:-} ]] || show_what_happened || true
    on ap condor_rm -all &>/dev/null || true
    run_deferred
    rm -f "$POOL_STATE"/config/*
    cp -a "$BATS_TEST_TMPDIR/config" "$POOL_STATE"
    # shellcheck disable=SC2086 # a list of hosts
    [[ -z ${RECONFIGURED:-} ]] || pool_reconfig $RECONFIGURED
}

setup() {
    pool_setup
}

teardown() {
    pool_teardown
}

teardown_file() {
    pool down
}

# Jobs

# A sandbox is named after its starter's process id, and each host counts those from 1.
vary_sandboxes() {
    can_have_pool || return 0
    on "$1" sh -c 'echo 5000 >/proc/sys/kernel/ns_last_pid'
}

use_mpi() {
    MPI=$1
    case $MPI in
    ompi5) MPI_PREFIX=/usr ;;
    ompi4 | ompi[45]-ucx | mpich | mpich[45]) MPI_PREFIX=/opt/$MPI ;;
    *) fail "there is no MPI called $MPI" || return ;;
    esac
    need "$MPI comes from conda-forge, which takes micromamba" on ap test -d "$MPI_PREFIX"
    if [[ $MPI == mpich* ]]; then
        pool_config all "TEST_MPI_CHOICE = HTMPI_MPI_PREFIX=$MPI_PREFIX"
    else
        pool_config all "OPENMPI_INSTALL_PATH = $MPI_PREFIX" 'TEST_MPI_CHOICE ='
    fi
    program "${PROGRAM_NAMES[@]}"
}

# The pools of one run have the same MPIs, so what one has built serves them all.
program() {
    local name source built=${RUN_FOLDER:-$BATS_RUN_TMPDIR}/programs/$MPI
    for name; do
        if [[ ! -f $built/$name ]]; then
            source=test/programs/$name.c
            [[ -f $TOP/$source ]] || source=examples/$name.c
            on ap env OMPI_CC=gcc MPICH_CC=gcc "$MPI_PREFIX/bin/mpicc" -D_GNU_SOURCE -O2 -fopenmp \
                -o /home/user/.built "/src/$source" -lm || return
            mkdir -p "$built"
            ln "$POOL_STATE/home/.built" "$built/$name" || [[ -f $built/$name ]] || return
            rm "$POOL_STATE/home/.built"
        fi
        install "$built/$name" .
        [[ " ${PROGRAM_NAMES[*]} " == *" $name "* ]] || PROGRAM_NAMES+=("$name")
    done
}

transfer() {
    TRANSFERS+=("$@")
}

# HTCondor (23.9) numbers the nodes of several procs backwards, yet hands node 0 the ad of proc 0. So
# the procs are listed backwards, and each asks for the CPUs of whichever slot it is on.
# shellcheck disable=SC2016 # HTCondor's macros
nodes_on() {
    local node rows='' columns=at
    for node; do
        rows=${node//:/ }$'\n'$rows
    done
    echo 'machine_count = 1'
    echo 'requirements = Machine == "$(at)" || Machine == "$(at).pool.test"'
    if [[ $1 == *:* ]]; then
        columns+=,with_cpus,with_gpus
        echo 'request_cpus = TARGET.DynamicSlot =?= true ? TARGET.Cpus : $(with_cpus)'
        echo 'request_gpus = $(with_gpus)'
        echo 'requirements = ($(requirements)) && (DynamicSlot =!= true ||' \
            'Cpus == $(with_cpus) && GPUs == $(with_gpus))'
    fi
    echo "queue $columns from ("$'\n'"$rows)"
}

# The collector can keep a slot's ad for many minutes after the startd has removed the slot.
forget_gone_slots() { # MACHINE
    local name address
    prints_nothing on ap condor_status -direct "$1" -constraint DynamicSlot -af Name 2>/dev/null || return 0
    on ap condor_status "$1" -constraint DynamicSlot -af Name MyAddress | while read -r name address; do
        printf '%s\n' 'MyType = "Query"' 'TargetType = "Machine"' "Name = \"$name\"" "MyAddress = \"$address\"" |
            on ap condor_advertise INVALIDATE_STARTD_ADS
    done
}

# A slot that is left over would be handed to the next job as it is, whatever that asks for.
slots_are_settled() {
    local host
    [[ -z $(on ap condor_q -allusers -constraint 'JobStatus < 3' -af ClusterId) ]] || return 0
    for host in $(on ap condor_status -constraint 'DynamicSlot && Activity == "Idle"' -af Machine | sort -u); do
        on "${host%.pool.test}" condor_vacate
        forget_gone_slots "$host"
    done
    prints_nothing on ap condor_status -constraint DynamicSlot -af Name
}

submit_file() {
    wait_for slots_are_settled
    rm -f "${PREFIX:-}"{log,out.[0-9]*,err.[0-9]*}
    JOB=$(as_user condor_submit -terse -append "log = ${PREFIX:-}log" "${@:2}" "$1") || return
    export JOB=${JOB%%.*}
}

submit() {
    local files=("${PROGRAM_NAMES[@]}" "${TRANSFERS[@]}") IFS=,
    cat >"${PREFIX:-}job.sub" <<SUBMIT
universe = parallel
executable = /usr/bin/htmpirun
transfer_executable = false
machine_count = 1
should_transfer_files = yes
transfer_input_files = ${files[*]}
output = ${PREFIX:-}out.\$(Node)
error = ${PREFIX:-}err.\$(Node)
$(printf '%s\n' "$@")
SUBMIT
    unset IFS
    grep -qi '^queue' "${PREFIX:-}job.sub" || echo queue >>"${PREFIX:-}job.sub"
    submit_file "${PREFIX:-}job.sub"
}

job_attribute() {
    { on ap condor_q "$JOB.0" -af "$1" && on ap condor_history -limit 1 "$JOB.0" -af "$1"; } | sed 1q
}

has_event() {
    local pattern=$1
    [[ $1 != [0-9][0-9][0-9] ]] || pattern="^$1 "
    (($(grep -cE -- "$pattern" "${PREFIX:-}log") >= ${2:-1}))
}

wait_event() {
    wait_for has_event "$@"
}

has_ended() {
    awk '/^00[59] / { over = 1 } /^0/ { held = /^012/ } END { exit !(over || held) }' "${PREFIX:-}log"
}

wait_job() {
    wait_for has_ended
    has_event 005 || fail "the job was held or removed"
}

run_job() {
    submit "$@"
    wait_job
}

assert_exit() {
    assert_has <(grep -m 1 -A 1 '^005 ' "${PREFIX:-}log") "Normal termination \(return value $1\)"
}

assert_ranks() {
    assert_json "${PREFIX:-}out.0" "$@"
}

leftovers() {
    local host
    for host in $(hosts); do
        [[ $host == ap ]] ||
            on "$host" sh -c 'ps -N -u root,condor -o user=,pid=,args=; ls -A /dev/shm' |
            sed "s/^/$host: /"
    done
}

# Runs examples/applications/NAME.sub, one node on each HOST, and leaves the ranks' output in out.0.
# EDIT may be a command for sed, to change the file first.
run_application() { # NAME HOST...
    cp "$TOP"/examples/applications/* .
    { sed "/^queue/d; ${EDIT:-}" "$1.sub" && nodes_on "${@:2}"; } >job.sub
    submit_file job.sub
    wait_job
    cp "mpi.$JOB.0.out" out.0
    assert_exit 0
}

# Debian's own mpirun on the access point, to compare with.
plain_mpirun() {
    as_user timeout 60 mpirun --oversubscribe --mca plm_ssh_agent false "$@"
}
