#!/usr/bin/env bats
# Placement inside real slots. The hosts offer eight CPUs but run on this machine's, so what is
# expected depends on how many that has; test/guest has the cases that need many.
# shellcheck disable=SC2016 # jq's variables

load helpers

setup_file() {
    pool_gpus execute 8
    pool_up ep1 ep2
}

# The CPUs of the ranks are all different, or as evenly shared as this machine's allow.
assert_even_masks() { # RANKS-FILTER
    assert_ranks "$1"' | map(.cpus[]) | length as $uses | group_by(.) | map(length) |
        length == ([$uses, $cpus] | min) and max - min <= 1' --argjson cpus "$(nproc)"
}

@test "two slots of one host, each with four CPUs and GPUs, are placed together" {
    run_job 'arguments = probe' 'request_cpus = 4' 'request_gpus = 4' "$(nodes_on ep1 ep1)"
    assert_exit 0
    assert_ranks 'length == 8 and all(.cpus | length == 1)'
    assert_even_masks .
    assert_ranks 'map(.env.CUDA_VISIBLE_DEVICES) | unique | length == 8'
}

@test "a variable in the submit file makes two ranks of four threads in each slot" {
    run_job 'arguments = probe' 'request_cpus = 8' 'environment = "HTMPI_RANKS_PER_NODE=2"' \
        "$(nodes_on ep1 ep2)"
    assert_exit 0
    assert_ranks 'map(.env | [.OMP_NUM_THREADS, .OMP_THREAD_LIMIT, .MKL_NUM_THREADS]) ==
        [range(4) | ["4", "8", "4"]]'
    # The OpenMP runtime narrows a rank's first thread to its first place.
    local places='map(.cpus = (.env.OMP_PLACES | [scan("[0-9]+") | tonumber]))'
    assert_ranks "$places"' | all(.cpus | length == ([4, ([$cpus / 2 | floor, 1] | max)] | min) or
        $cpus % 2 == 1)' --argjson cpus "$(nproc)"
    assert_even_masks "$places | .[:2]"
    assert_even_masks "$places | .[2:]"
}

@test "ranks stay inside the masks that HTCondor gives to slots" {
    need "two slots with a CPU each take two CPUs" test "$(nproc --all)" -ge 2 -a "$(nproc)" -eq "$(nproc --all)"
    pool_config execute 'ASSIGN_CPU_AFFINITY = true'
    pool_reconfig
    printf '%s\n' 'echo "{\"mask\": $(taskset -cp $$ | cut -d: -f2)}" >&2' >setup.sh
    transfer setup.sh
    run_job 'arguments = --setup setup.sh probe' "$(nodes_on ep1 ep1)" "$WAIT_FOR_ALL"
    assert_exit 0
    assert_ranks 'map(.cpus) == [[$a[0].mask], [$b[0].mask]] and $a != $b' \
        --slurpfile a err.0 --slurpfile b err.1
}

@test "a job keeps off the CPU of a job in another slot, and says so when it cannot" {
    local cpus
    cpus=$(nproc)
    need "two jobs with a CPU each take two CPUs" test "$cpus" -ge 2
    install -d -m 777 "$SHARED/first"
    cat >hold <<'HOLD'
#!/bin/sh
taskset -cp $$ | cut -d: -f2 >/shared/first/cpu
exec sleep 600
HOLD
    transfer hold
    PREFIX=first. submit 'arguments = hold' "$(nodes_on ep1)"
    wait_for test -s "$SHARED/first/cpu"

    run_job 'arguments = probe' "request_cpus = $((cpus < 8 ? cpus - 1 : 7))" "$(nodes_on ep1)"
    assert_ranks 'map(.cpus[]) | length > 0 and all(. != $held)' --argjson held "$(<"$SHARED/first/cpu")"
    if ((cpus < 8)); then
        run_job 'arguments = --report probe' 'request_cpus = 7' "$(nodes_on ep1)"
        assert_exit 0
        assert_has <(cat out.0 err.0) 'on CPUs that another htmpirun job holds'
    fi
}

@test "plain Open MPI 5 takes the rankfile and puts ranks on the same cores" {
    as_user htmpirun --dry-run --json --rankfile-out rankfile true >plan
    echo "$(jq -r '.ranks[0].host' plan) slots=$(nproc)" >hosts
    as_user timeout 60 mpirun -n "$(jq '.ranks | length' plan)" --hostfile hosts \
        --map-by rankfile:file=rankfile --mca plm_ssh_agent false ./probe >out.0
    assert_ranks '[.[] | . as $rank | $plan[0].ranks[.rank].cpus - $rank.cpus] | length > 0 and add == []' \
        --slurpfile plan plan
    assert_ranks 'map(.cpus[]) | length == (unique | length)'
}
