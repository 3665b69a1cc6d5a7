#!/usr/bin/env bats
# Moving checked copies between test hosts, against `tar | nc` between the same two.
# shellcheck disable=SC2016 # the dollars of the scripts

load ../pool/helpers
load ../pool/by_hand
load samples

setup_file() {
    pool_boot h1 h2
}

# Leaves the milliseconds of the script's last step in $TAKEN.
time_step() { # HOSTS COMMANDS_BEFORE [OPTION...]
    printf '%s\n' "$2" 'began=$EPOCHREALTIME; htmpirun true; echo $began $EPOCHREALTIME' >"$SHARED/steps"
    PATIENCE=300 start_nodes "$1" --mpi none --files copy "${@:3}" --script /shared/steps
    await_nodes
    assert_equal "${STATUSES[0]}" 0
    # shellcheck disable=SC2046 # two words
    TAKEN=$(milliseconds $(cat out.0))
}

with_chirp() {
    start_chirp
    defer stop_chirp
}

# The receiver is listening, and the files are made, before the time starts.
time_tar() { # COMMANDS_BEFORE
    own_folders h1 h2
    on h1 sh -c "cd /work; $1"
    on h2 sh -c 'nc -l -d 5000 | tar -x -C /work; date +%s.%N' >ended 3>&- &
    wait_for on h2 sh -c 'ss -ltn | grep :5000'
    on h1 sh -c 'date +%s.%N; tar -c -b 256 -C /work . | nc -N h2.pool.test 5000' >began
    wait $!
    TAKEN=$(milliseconds "$(cat began)" "$(cat ended)")
}

against_tar() { # MEASURE COMMANDS
    for ((round = 0; round < BENCH_REPEATS; round++)); do
        time_tar "$2"
        sample "$1, ms" 'tar and nc' "$TAKEN"
        own_folders h1 h2
        time_step 'h1 h2' "$2"
        sample "$1, ms" htmpirun "$TAKEN"
    done
}

small_files() { # COUNT
    echo "mkdir many; head -c $(($1 * 1000)) /dev/zero | split -b 1000 -a 5 - many/"
}

@test "one large file" {
    with_chirp
    against_tar 'a file of 1 GB' 'head -c 1000000000 /dev/zero >big'
    own_folders h1 h2
    time_step 'h1 h2' 'head -c 1000000000 /dev/zero >big' 3>&- &
    local step=$!
    while kill -0 "$step" 2>/dev/null; do
        ps -o rss= -C htmpirun || true
        sleep 0.1
    done >sizes
    sort -n sizes | tail -n 1 >resident
    sample 'the largest launcher or worker meanwhile, kB resident' htmpirun "$(xargs <resident)"
}

@test "many small files" {
    with_chirp
    against_tar '10,000 files of 1 kB' "$(small_files 10000)"
}

@test "a step that changes nothing" {
    with_chirp
    for count in 10000 100000; do
        own_folders h1 h2
        for host in h1 h2; do
            pool user "$host" sh -c "cd /work; $(small_files $count)"
        done
        for ((round = 0; round < BENCH_REPEATS; round++)); do
            for mode in off copy; do
                time_step 'h1 h2' 'htmpirun true' --files $mode
                sample "a step among $count unchanged files, ms" "--files $mode" "$TAKEN"
            done
            time_step 'h1 h2' 'htmpirun true; date >changed'
            sample "a step among $count unchanged files, ms" 'with one changed' "$TAKEN"
        done
    done
    pool user h1 sh -c "cd /shared; $(small_files 10000)"
    for ((round = 0; round < BENCH_REPEATS; round++)); do
        NODE_FOLDER=/shared time_step 'h1 h2' 'htmpirun true'
        sample 'a step among 10000 unchanged files, ms' 'a shared folder' "$TAKEN"
    done
}
