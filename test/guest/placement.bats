#!/usr/bin/env bats
# Placement as a real kernel sees it, on the machine that test/rig/guest describes: core n has CPUs
# 2n and 2n + 1, and each socket has four cores. Display adapters stand in for GPUs. Booting is slow,
# so all tests share one guest, and most leave MPI out.
# shellcheck disable=SC2016 # for the guest's shell, and jq's variables

# shellcheck source=test/support/guest.bash
source "$BATS_TEST_DIRNAME/../support/guest.bash"

PROGRAMS=$BUILD/test/programs

# What follows in the guest runs under this command.
under() {
    WRAPPER=("$@")
}

guest() {
    "$TOP/test/rig/guest" run timeout --kill-after=5 180 \
        env OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_plm_rsh_agent=false \
        HTMPIRUN="$HTMPIRUN" HTMPI_MPI=none WHEREABOUTS="$PROGRAMS/whereabouts" \
        "${WRAPPER[@]}" "$@"
}

launch() { # OPTION...
    guest "$HTMPIRUN" --report "$@" "$PROGRAMS/whereabouts" >out 2>err ||
        fail "$(cat err)"
}

in_cpuset() { # CPUS NUMA-NODES
    under sh -ec 'echo +cpuset >/sys/fs/cgroup/cgroup.subtree_control
        group=$(mktemp -d -p /sys/fs/cgroup)
        echo "$1" >"$group/cpuset.cpus"
        echo "$2" >"$group/cpuset.mems"
        echo $$ >"$group/cgroup.procs"
        shift 2
        exec "$@"' sh "$1" "$2"
}

assert_ranks() {
    assert_json out "sort_by(.rank) | $1" "${@:2}"
}

@test "under MPI each rank has a core to itself, with its policy and its pages on that NUMA node" {
    guest "$HTMPIRUN" --mpi openmpi "$PROGRAMS/whereabouts" >out 2>err
    assert_ranks 'map(.cpus[]) == [0, 2, 4, 6, 8, 10, 12, 14]'
    assert_ranks 'map([.policy, .pages]) == [range(8) / 4 | floor | ["prefer:\(.)", [.]]]'
    assert_empty err
}

@test "ranks and their pages are beside their GPUs" {
    launch --cpus 2 --gpus 0000:81:00.0,0000:82:00.0
    assert_ranks 'map(.cpus + .pages) == [[8, 1], [10, 1]]'
    launch --cpus 4 --ranks-per-gpu 1 --gpus 0000:82:00.0,0000:41:00.0
    assert_ranks 'map(.cpus + .pages) == [[8, 10, 1], [0, 2, 0]]'
}

@test "where a site tells hwloc that a GPU is attached elsewhere, that wins over the kernel" {
    under env 'HWLOC_PCI_LOCALITY=0000:40-42 0xff00'
    launch --cpus 2 --gpus 0000:41:00.0
    assert_ranks 'map(.cpus + .pages) == [[8, 1], [10, 1]]'
}

@test "ranks that do not fit beside their GPU get far cores before sibling threads" {
    launch --cpus 5 --gpus 0000:81:00.0
    assert_ranks 'map(.cpus[]) == [0, 8, 10, 12, 14]'
    assert_has err '1 rank is away from the NUMA node of the GPU'
}

@test "each OpenMP thread runs on a CPU of its own within its rank's mask" {
    launch -n 2
    assert_ranks 'map(.threads) == [[[0], [2], [4], [6]], [[8], [10], [12], [14]]]'
    assert_ranks 'all(.cpus == (.threads | add))'
}

@test "a full machine keeps both threads of a core in one rank" {
    launch --cpus 16 --threads-per-rank 4
    assert_ranks 'map(.threads | add) == [range(0; 16; 4) | [range(.; . + 4)]]'
}

@test "a user's own OpenMP settings hold" {
    under env OMP_NUM_THREADS=3 OMP_PROC_BIND=false
    launch --cpus 4 -n 2
    assert_ranks 'map(.threads) == [[[0, 2], [0, 2], [0, 2]], [[8, 10], [8, 10], [8, 10]]]'
    assert_has err 'OMP_NUM_THREADS=3 .* 6 threads on 4 CPUs; use --threads-per-rank'
}

@test "a rank on both sockets prefers both, and each thread's pages are near it" {
    launch -n 1
    assert_ranks 'map([.policy, .pages]) == [["prefer (many):0-1", [0, 1]]]'
}

@test "--membind strict binds, fast takes the high-bandwidth node, and none sets no policy" {
    launch --cpus 2 --membind strict
    assert_ranks 'map([.policy, .pages]) == [["bind:0", [0]], ["bind:1", [1]]]'
    launch --cpus 2 --membind fast
    assert_ranks 'map([.policy, .pages]) == [["prefer:2", [2]], ["prefer:1", [1]]]'
    assert_has err '1 rank is left with ordinary memory'
    launch --cpus 2 --membind none
    assert_ranks 'map([.policy, .cpus]) == [["default", [0]], ["default", [8]]]'
}

@test "--bind none leaves the mask that the launcher had" {
    under taskset -c 4-9
    launch -n 2 --bind none
    assert_ranks 'map([.policy, .cpus]) == [range(2) | ["default", [range(4; 10)]]]'
}

@test "under MPI ranks stay inside an affinity mask" {
    under taskset -c '2,3,6,7'
    launch --mpi openmpi --cpus 4
    assert_ranks 'map(.cpus) == [[2], [3], [6], [7]]'
}

@test "under MPI ranks stay inside a cpuset" {
    in_cpuset 4,5,12,13 0-1
    launch --mpi openmpi --cpus 4
    assert_ranks 'map(.cpus + .pages) == [[4, 0], [5, 0], [12, 1], [13, 1]]'
}

@test "a job runs on, with a note, where its cpuset lacks the memory beside its CPUs" {
    in_cpuset 8-11 0
    launch --membind strict
    assert_ranks 'map(.cpus + .pages) == [[8, 0], [10, 0]]'
    assert_has err 'without a memory policy.*cpuset.mems'
}

@test "a job runs on, with a note, where memory policies are forbidden" {
    under "$PROGRAMS/forbid_mempolicy"
    launch --cpus 2 --membind strict
    assert_ranks 'map([.policy, .cpus]) == [["default", [0]], ["default", [8]]]'
    assert_has err 'without a memory policy.*forbids'
}

@test "four jobs that start at once, each with its own /tmp and /dev/shm, share no core" {
    cat >rank <<'RANK'
/run/whereabouts >"/run/ranks/$$"
set -- /run/ranks/*
while [ $# -lt 8 ]; do
    sleep 0.2
    set -- /run/ranks/*
done
RANK
    cat >slot <<'SLOT'
mount -t tmpfs tmp /tmp
mount -t tmpfs shm /dev/shm
exec /run/htmpirun --cpus 2 sh /run/rank
SLOT
    guest bash -ec 'cp rank slot "$HTMPIRUN" "$WHEREABOUTS" /run
        cd /run
        mkdir ranks
        for job in 1 2 3 4; do
            unshare --mount sh -e slot &
            pids+=($!)
        done
        for pid in "${pids[@]}"; do wait "$pid"; done
        cat ranks/*' >out
    assert_json out 'map(.cpus[] / 2 | floor) | sort == [range(8)]'
}

@test "a job plans around a running one, and no longer once that is killed" {
    guest bash -ec 'mkfifo /run/started
        "$HTMPIRUN" --cpus 3 -n 1 sh -c "echo >/run/started; exec sleep 170" &
        read -r </run/started
        "$HTMPIRUN" --cpus 5 "$WHEREABOUTS" >beside
        kill -KILL $!
        wait $! || true
        "$HTMPIRUN" --cpus 1 "$WHEREABOUTS" >after'
    assert_json beside 'map(.cpus[]) | sort == [6, 8, 10, 12, 14]'
    assert_json after 'map(.cpus) == [[0]]'
}

@test "a job keeps off the core that another program is pinned to, and takes its idle thread last" {
    guest bash -ec 'sleep 170 &
        trap "kill $!" EXIT
        taskset -cp 0 $! >/dev/null
        "$HTMPIRUN" --cpus 3 --cpu-list 0-7 "$WHEREABOUTS" >three
        "$HTMPIRUN" --cpus 4 --cpu-list 0-7 "$WHEREABOUTS" >four'
    assert_json three 'map(.cpus[]) | sort == [2, 4, 6]'
    assert_json four 'map(.cpus[]) | sort == [1, 2, 4, 6]'
}

assert_rankfile_holds() { # OPTION...
    guest "$HTMPIRUN" --dry-run --json --rankfile-out rankfile "$@" true >plan
    guest mpirun -n 2 --rankfile rankfile "$PROGRAMS/whereabouts" >out
    assert_ranks 'map(.cpus) == [$plan[0].ranks[] | [.cpus[] | ., . + 1]]' --slurpfile plan plan
}

@test "plain mpirun puts ranks on the planned cores with the rankfile, in a cpuset too" {
    assert_rankfile_holds -n 2 --cpu-list 0,4,6,8,10,14
    assert_has rankfile '^rank 0=guest slot=0,2-3$'
    in_cpuset 2-3,6-15 0-2
    assert_rankfile_holds -n 2 --cpus 4
}

# The last two are about watching ranks, and are here for the guest's Yama and control groups.

@test "stacks are taken behind a wrapper under ptrace_scope 1, and under 2 the message names it" {
    guest cp "$HTMPIRUN" /dev/shm/launcher
    for scope in 1 2; do
        under sh -c 'echo "$0" >/proc/sys/kernel/yama/ptrace_scope
            exec setpriv --reuid 65534 --regid 65534 --clear-groups env -C /dev/shm TMPDIR=/dev/shm "$@"' $scope
        run -124 guest ./launcher -n 2 --time 10 sh -c 'sleep 600; true'
        echo "$output" >"scope$scope"
    done
    assert_has scope1 'ranks 0-1 in [a-z_]*sleep from sleep'
    assert_has scope2 'ranks 0-1 cannot be traced, as the host forbids it: kernel.yama.ptrace_scope is 2'
}

@test "the figures agree with the slot's control group, and its limit is announced before the kill" {
    printf '%s\n' 'Cpus = 2' 'Memory = 400' | tee .machine.ad >.job.ad
    cat >in-slot <<'SCRIPT'
echo +memory >/sys/fs/cgroup/cgroup.subtree_control
group=$(mktemp -d -p /sys/fs/cgroup)
echo 400M >"$group/memory.max"
echo 1 >"$group/memory.oom.group"
export RANKS=$group/ranks # an emulated launcher's own time is no longer small beside theirs
mkdir "$RANKS"
export _CONDOR_SCRATCH_DIR=$PWD _CONDOR_JOB_AD=$PWD/.job.ad _CONDOR_MACHINE_AD=$PWD/.machine.ad
sh -c 'echo $$ >"$0/cgroup.procs"; exec "$@"' "$group" "$@"
echo "[$?, $(awk '/^usage_usec/ {print $2 / 1e6}' "$RANKS/cpu.stat"), $(($(cat "$group/memory.peak") >> 20))]"
SCRIPT
    cat >work <<'SCRIPT'
[ -z "$RANKS" ] || echo $$ >"$RANKS/cgroup.procs"
dd if=/dev/zero of=/dev/null bs="$((HTMPI_RANK * $1 + 1))M" count=1 2>/dev/null
timeout "$2" sh -c 'while :; do :; done'
true
SCRIPT
    guest "$HTMPIRUN" -n 1 sh work 1 0.1 # reads the programs' files, which the group would pay for
    under sh in-slot
    guest "$HTMPIRUN" --usage-json usage.json sh work 280 8 >group
    assert_json usage.json '.[0].job | [.cpu_seconds / $group[1], .peak_memory_mb / $group[2]] | all(0.9 < . and . < 1.1)' \
        --argjson group "$(cat group)"
    cat >outgrow <<'SCRIPT'
[ "$HTMPI_RANK" = 1 ] || exec sleep 600
dd if=/dev/zero bs=365M count=1 | { until [ -s err ]; do sleep 0.5; done; dd if=/dev/zero of=/dev/null bs=400M count=1; }
SCRIPT
    guest sh -c 'exec "$0" sh outgrow 2>err' "$HTMPIRUN" >group
    assert_json group '.[0][0] == 137'
    assert_has err '^htmpirun: node 0 \(guest\): [34][0-9]+ of its 400 MB are in use, [23][0-9]+ MB by rank 1;'
}
