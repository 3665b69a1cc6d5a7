#!/usr/bin/env bats
# An ensemble: 1,000 steps of one rank, each of which sleeps for half a second, on two hosts of 4 CPUs.
# shellcheck disable=SC2016 # the dollars of the script

load ../pool/helpers
load samples

setup_file() {
    pool_up ep1 ep2
}

# The script keeps so many steps going or waiting. It looks at the head after each hundred.
ensemble() { # CONTENDER AT_ONCE COMMAND
    cat >steps <<'SCRIPT'
began=$EPOCHREALTIME
for ((i = 1; i <= 1000; i++)); do
    while ((i > $1)) && (($(jobs -rp | wc -l) >= $1)); do wait -n || exit; done
    "${@:2}" sleep 0.5 &
    ((i % 100)) || echo "look $(ls /proc/$PPID/fd | wc -l) $(awk '/^VmRSS/ {print $2}' /proc/$PPID/status)"
done
while wait -n; status=$?; ((status != 127)); do ((status == 0)) || exit; done
awk -v from="$began" -v to="$EPOCHREALTIME" 'BEGIN {print "occupied", 100 * 1000 * 0.5 / 8 / (to - from)}'
SCRIPT
    transfer steps
    PATIENCE=300 run_job "arguments = --script steps ${*:2}" 'request_cpus = 4' "$(nodes_on ep1 ep2)"
    assert_exit 0
    (( $(grep -cv 'this step has waited 10 s' err.0) == 0 ))
    sample 'the CPUs are occupied, %' "$1" "$(figure occupied out.0)"
    for look in 1 10; do
        read -r _ descriptors memory < <(sed -n "${look}p" out.0)
        sample "the head's descriptors, $1" "after ${look}00 steps" "$descriptors"
        sample "the head's resident memory in kB, $1" "after ${look}00 steps" "$memory"
    done
}

@test "an ensemble" {
    ensemble '16 at a time' 16 htmpirun --exact -n 1
    ensemble 'all at once' 1000 mpirun -n 1
}

@test "a loop of the shell's own" {
    echo 'began=$EPOCHREALTIME; for ((i = 0; i < 200000; i++)); do x=$i; done
        awk -v from="$began" -v to="$EPOCHREALTIME" "BEGIN {print 1000 * (to - from)}"' >loop
    for _ in $(seq "${BENCH_REPEATS:-11}"); do
        sample 'a loop of 200,000 rounds in bash, ms' 'by itself' "$(bash loop)"
        sample 'a loop of 200,000 rounds in bash, ms' 'under --script' "$("$HTMPIRUN" --script loop)"
    done
}
