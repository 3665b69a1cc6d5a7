#!/usr/bin/env bats
# --usage and its files, and --status.
# shellcheck disable=SC2016 # the dollars of jq and of the scripts

load helpers
load ../support/gpu_driver

OCCUPY=$PROGRAMS/occupy

near() { # FILTER FIGURE
    assert_json usage.json ".[0] | ($1) / ($2) | 0.9 < . and . < 1.1"
}

in_slot() { # CPUS MEGABYTES
    printf 'RequestCpus = %s\nRequestMemory = %s\n' "$1" "$2" >.job.ad
    printf 'Cpus = %s\nMemory = %s\n' "$1" "$2" >.machine.ad
    export _CONDOR_SCRATCH_DIR=$PWD _CONDOR_JOB_AD=$PWD/.job.ad _CONDOR_MACHINE_AD=$PWD/.machine.ad
}

@test "the figures agree with /usr/bin/time, and the advice names the busy rank and a smaller request" {
    in_slot 3 4096
    htmpirun --usage --usage-json usage.json --usage-svg usage.svg \
        /usr/bin/time -a -o timed -f '[%U, %S, %M]' "$OCCUPY" compute 2 200 2>err
    near .job.cpu_seconds "$(jq -s 'map(.[0] + .[1]) | add' timed)"
    near '.steps[0].ranks[2].peak_memory_mb' "$(jq -s 'map(.[2]) | max / 1024' timed)"
    assert_json usage.json '.[0].steps[0].ranks[2] | (.samples | last.cpu_seconds) == .cpu_seconds'
    assert_has err '^Step 0 \(time\): 3 ranks, .* peak memory 2[0-9]+ of 4096 MB on node 0$'
    assert_has err '^  Peak memory of a rank: .* far more for rank 2$'
    assert_has err '^Advice: Lower request_memory from 4096 to 384\.$'
    assert_has err '^  CPU time of a rank: .* far more for rank 2$'
    xmllint --noout usage.svg
    assert_has usage.svg '>rank 2<'
}

@test "a rank's children count, also one that it has not waited for, and a peak between two samples" {
    echo 'import time
block = b"x" * (100 << 20)
while time.process_time() < 0.5: pass' >work.py
    htmpirun --mpi none -n 1 --usage-json usage.json \
        sh -c 'python3 work.py; (python3 work.py &) | cat; sleep 0.1'
    assert_json usage.json '.[0].job | 1 <= .cpu_seconds and 100 < .peak_memory_mb and .peak_memory_mb < 130'
}

has_memory() { # MEGABYTES
    htmpirun --status --json >usage.json &&
        jq -e "[.steps[0].ranks[].memory_mb] | min > $1 and max < 1.2 * $1" usage.json
}

@test "shared pages count once, in a window of MPI's and after a fork" {
    start out -n 4 "$OCCUPY" share 600 200
    wait_for has_memory 50
    htmpirun --status >status
    assert_has status '^The fullest node is 0 .* with 2[0-4][0-9] MB'
    assert_has status '^ +3 +(running|asleep) +[0-9]+% .* 5[0-9] MB'
    kill "$LAUNCHER"
    assert_ends_with 143

    start out -n 1 "$OCCUPY" fork 600 100
    wait_for eval '(($(pgrep -cf "^$OCCUPY fork") == 4))'
    has_memory 100
    kill "$LAUNCHER"
    assert_ends_with 143
}

@test "a job reports on all of its steps, and a step on itself" {
    printf '%s\n' 'htmpirun -n 2 true' 'htmpirun -n 1 --usage --usage-json own.json sh -c "exit 3" 2>own' \
        'for i in $(seq 21); do htmpirun -n 1 true; done' >steps
    htmpirun --mpi none --usage --usage-json usage.json --script steps 2>err
    assert_json usage.json '.[0].steps | map(.step) == [range(23)] and map(.status)[:3] == [0, 3, 0]'
    assert_json own.json '.[0] | .job == null and (.steps | map([.step, .program])) == [[1, "sh"]]'
    assert_equal "$(grep -c ^Step own) $(grep -c ^Step err) $(grep -c ^Job: err)" '1 20 1'
    assert_has err '^Those are the longest of 23 steps'
}

@test "an idle GPU is named, as the simulated NVML tells of it" {
    use_driver libnvidia-ml.so.1
    htmpirun --mpi none --gpus GPU-a0223334,GPU-b1223334 -n 2 --usage --usage-json usage.json sleep 3 2>err
    assert_has err '^  2 GPUs: busy 0% to 80% of the time, peak memory 3072 of 16384 MB$'
    assert_has err '^Advice: GPU-b1223334.* on node 0 was idle'
    assert_json usage.json '.[0].steps[0].nodes[0].gpus | map(.utilization) == [0.8, 0]'
}

@test "a slot that nears its memory names the largest rank, once" {
    in_slot 2 100
    start out --mpi none sh -c '[ $HTMPI_RANK = 0 ] && exec sleep 600
        exec python3 -c "import time; block = b\"x\" * (95 << 20); time.sleep(600)"'
    wait_for eval 'htmpirun --status && grep -q "in use" err'
    htmpirun --status >/dev/null
    assert_has err '^htmpirun: node 0 .*: [0-9]+ of its 100 MB are in use, [0-9]+ MB by rank 1; raise request_memory$'
    assert_equal "$(wc -l <err)" 1
    kill "$LAUNCHER"
    assert_ends_with 143
}

@test "a file that cannot be written is refused before the run, or else fails it afterwards" {
    run -2 htmpirun --usage-json missing/usage.json touch ran
    assert_has <(echo "$output") 'cannot write missing/usage.json: No such file'
    run -2 htmpirun --usage-svg . touch ran
    [[ ! -e ran ]]
    run -125 htmpirun --mpi none -n 1 --usage-json /dev/full true
    assert_has <(echo "$output") 'No space left'
    run -3 htmpirun --mpi none -n 1 --usage-json /dev/full sh -c 'exit 3'
    assert_has <(echo "$output") 'No space left'
    run -2 htmpirun --usage --dry-run
}

@test "a question that cannot be answered says why" {
    TMPDIR=/tmp start out --mpi none -n 1 sh -c 'echo up; exec sleep 600'
    wait_for grep -q up out
    run -125 htmpirun --status
    kill "$LAUNCHER"
    assert_ends_with 143
    assert_has <(echo "$output") 'no htmpirun of yours is running here; name a job with --job ID'
    run -2 htmpirun --job 12
    run -2 htmpirun --job 12x --status
    run -2 htmpirun --stacks a.out
    run -2 htmpirun --stacks --follow
    run -2 htmpirun --stacks -n 2
    assert_has <(echo "$output") '-n does not go with --stacks'
    run -127 env PATH=/nowhere "$HTMPIRUN" --job 12 --status
    assert_has <(echo "$output") 'needs condor_ssh_to_job'
}

@test "--follow prints what there is, and then all until the end" {
    start out --mpi none -n 1 sh -c 'echo early; until [ -e go ]; do sleep 0.05; done; echo late; echo bad >&2; exit 3'
    wait_for grep -q early out
    htmpirun --follow >followed 2>followed.err 3>&- &
    wait_for grep -q early followed
    touch go
    wait $!
    assert_ends_with 3
    cmp out followed
    cmp err followed.err
}

# As condor_ssh_to_job's shell would have it.
in_session() {
    _CONDOR_JOB_PIDS=$LAUNCHER _CONDOR_SLOT_NAME=slot1 "$@"
}

@test "a step from a session runs beside the job's, without its options, and ends with the job" {
    in_slot 2 1000
    HTMPI_LABEL=1 start out --mpi none -n 1 --rank-output own.%s sh -c 'echo own; until [ -e go ]; do sleep 0.05; done'
    wait_for grep -q own own.0
    assert_equal "$(HTMPI_LABEL=1 in_session htmpirun printenv HTMPI_SIZE | xargs)" '2 2'
    run -3 in_session htmpirun -n 1 sh -c 'exit 3'
    in_session htmpirun --exact -n 1 sh -c 'touch up; sleep 600' 2>visitor 3>&- &
    local visitor=$! status=0
    wait_for test -e up
    in_session htmpirun --status >shown
    assert_has shown '^A step from outside \(sh\): 1 rank'
    touch go
    wait "$visitor" || status=$?
    assert_equal "$status $(cat visitor)" '143 htmpirun: the job has ended, and this step with it'
    assert_ends_with 0
    assert_equal "$(cat own.0 out err)" '0: own'
    _CONDOR_PROCNO=0 _CONDOR_NPROCS=2 run -125 in_session htmpirun true
    assert_has <(echo "$output") 'no htmpirun leads this job here'
}
