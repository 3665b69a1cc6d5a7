#!/usr/bin/env bats
# Jobs of Debian's Grid Engine on two hosts, without HTCondor and without ssh. Each host has four
# slots, and the four GPUs of the simulated driver.
# shellcheck disable=SC2016 # the dollars of jq and of the jobs' shells

load ../pool/helpers
load ../support/gpu_driver

# The driver's files too. A host's /dev is this machine's, so it first gets a copy of its own.
add_gpus() { # HOST
    copy_driver "$(pool root "$1")/usr/lib" libnvidia-ml.so.1
    on "$1" bash -e <<'GPUS'
mkdir /devices
mount -t tmpfs -o mode=755 devices /devices
cp -ax /dev/. /devices
for name in pts shm; do mount --bind /dev/$name /devices/$name; done
mount -t tmpfs -o mode=755 driver /proc/driver
uuids=(a0 b1 c2 d3)
for i in 0 1 2 3; do
    touch /devices/nvidia$i
    printf '%s\n' 'Model: Stand-in' "GPU UUID: GPU-${uuids[i]}223334-4445-5667-899a-abbccddeeff0" \
        "Bus Location: 0000:4$i:00.0" "Device Minor: $i" |
        install -D /dev/stdin /proc/driver/nvidia/gpus/0000:4$i:00.0/information
done
chmod 666 /devices/nvidia?
mount --rbind /devices /dev
GPUS
}

setup_file() {
    can_have_pool || return 0
    "$TOP/test/rig/root" gridengine
    pool_boot ep1 ep2
    add_gpus ep1
    add_gpus ep2
    "$TOP/test/rig/grid-engine" 3>&-
}

setup() {
    pool_setup
    FOLDER=/shared/$BATS_TEST_NUMBER
    as_user mkdir "$FOLDER"
    OUT=$SHARED/$BATS_TEST_NUMBER
}

teardown() {
    [[ -n ${BATS_TEST_COMPLETED:-}${BATS_TEST_SKIPPED:-} ]] || tail -n 20 "$OUT"/*.{out,err} | cut -c -300
    on ap qdel -u user &>/dev/null || true
    ! can_have_pool || wait_for has_no_jobs
}

has_no_jobs() {
    prints_nothing on ap qstat -u user
}

leftovers() {
    local host
    for host in ep1 ep2; do
        on "$host" sh -c 'ps -u user -o pid=,args=; find /dev/shm /tmp -mindepth 1 -user user'
    done
}

assert_all_gone() {
    wait_for has_no_jobs
    assert_no_leftovers
}

# Writes $OUT/NAME.out and NAME.err.
queue() { # NAME ENVIRONMENT SLOTS SCRIPT
    cp "${PROGRAM_NAMES[@]}" "$OUT"
    as_user timeout 120 qsub -terse -N "$1" -pe "$2" "$3" -wd "$FOLDER" -o "$1.out" -e "$1.err" \
        -v "OMPI_MCA_mpi_yield_when_idle=1,HTMPI_MPI_PREFIX=$MPI_PREFIX" <<<"$4"
}

# Runs a job to its end, and fails unless it has that status. `qsub -sync` can miss a job's end.
expect() { # STATUS ENVIRONMENT SLOTS SCRIPT
    rm -f "$OUT"/job.{out,err,status}
    JOB=$(queue job "$2" "$3" "$4"'; echo $? >job.status')
    wait_for test -s "$OUT/job.status"
    assert_equal "$(<"$OUT/job.status")" "$1"
}

@test "each MPI runs a rank for each slot, in a task of the job on each host" {
    for how in ompi5:mpirun ompi5:direct ompi4:mpirun mpich:mpirun mpich:direct; do
        use_mpi "${how%:*}"
        expect 0 mpi 4 "htmpirun --launch ${how#*:} ./probe"
        assert_empty "$OUT/job.err"
        assert_json "$OUT/job.out" 'map(.shared_size) == [2, 2, 2, 2] and .[0].host != .[2].host'
        assert_json "$OUT/job.out" 'all(.ancestors | any(.name == "sge_shepherd"))'
        assert_json "$OUT/job.out" 'all(.cwd == $folder and (.cpus | length) == 1)' --arg folder "$FOLDER"
        assert_json "$OUT/job.out" 'map([.host, .env.CUDA_VISIBLE_DEVICES]) | unique | length == 4'
    done
    assert_all_gone
}

has_accounts() { # COUNT JOB
    (($(on ap qacct -j "$2" | grep -cE '^(failed|exit_status) +0 *$') == 2 * $1))
}

@test "a job's script may launch again and again, and its tasks are accounted as successes" {
    expect 0 mpi 3 'htmpirun ./probe && htmpirun -n 2 ./probe &&
        htmpirun --script <(echo "mpirun -np 1 ./probe; htmpirun ./probe")'
    assert_json "$OUT/job.out" 'map(.size) == [3, 3, 3, 2, 2, 1, 3, 3, 3]'
    wait_for has_accounts 4 "$JOB"
}

@test "a rank's failure on the other host is the job's status" {
    expect 7 mpi 2 'htmpirun --mpi none sh -c "[ \$HTMPI_RANK = 0 ] && exec sleep 600; exit 7"'
    assert_has "$OUT/job.err" 'rank 1 .*status 7'
    assert_all_gone
}

@test "a parallel environment that allows no tasks is named as the cause" {
    expect 125 loose 2 'htmpirun touch ran'
    assert_has "$OUT/job.err" 'node 1 \(ep..pool.test\).*control_slaves TRUE'
    [[ ! -e $OUT/ran ]]
}

has_lines() { # COUNT FILE
    (($(wc -l <"$2") == $1))
}

@test "two jobs on the same hosts have different GPUs and cores, and nothing of a deleted one lasts" {
    local rank='echo $(hostname) $HTMPI_RANK_GPU_PCI $HTMPI_RANK_CPUS; exec sleep 600'
    for name in a b; do
        queue "$name" mpi 2 "htmpirun --mpi none sh -c '$rank'"
    done
    wait_for has_lines 2 "$OUT/a.out"
    wait_for has_lines 2 "$OUT/b.out"
    assert_equal "$(awk 'NF == 3 { print $1, $2 }' "$OUT"/[ab].out | sort -u | wc -l)" 4
    (($(nproc) < 2)) || assert_equal "$(awk '{ print $1, $3 }' "$OUT"/[ab].out | sort -u | wc -l)" 4
    as_user qdel a b
    wait_for has_no_jobs
    expect 0 mpi 2 'htmpirun true'
    assert_all_gone
}
