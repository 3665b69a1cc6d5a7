#!/usr/bin/env bats
# Plans as a user sees them, through --dry-run on machines that this one is not.
#
# test/topologies/four-gpus.xml is made up: two packages, each with two NUMA nodes of two caches of
# four cores. Core n has CPUs n and n + 32, and each NUMA node has one GPU.
# shellcheck disable=SC2016 # jq's variables

load helpers

GPUS=0000:01:00.0,0000:21:00.0,0000:41:00.0,0000:61:00.0

dry_run() {
    htmpirun --dry-run --topology "${TOPOLOGY:-$TOP/test/topologies/four-gpus.xml}" --gpus '' \
        --gpudirect off "$@" true
}

plan() {
    dry_run --json "$@" >plan.json
}

assert_plan() {
    assert_json plan.json ".[0] | $1" "${@:2}"
}

assert_refused() { # REGEX OPTION...
    run -2 dry_run "${@:2}"
    assert_has <(echo "$output") "$1"
}

synthetic() {
    export TOPOLOGY=$PWD/synthetic.xml
    lstopo-no-graphics --force --input "$1" "$TOPOLOGY"
}

capture() {
    export TOPOLOGY=${TOPOLOGIES:-$TOP/test/topologies/captures}/$1.xml
    [[ -f $TOPOLOGY ]] || skip "there is no capture $TOPOLOGY"
}

@test "outside a job there is a rank for each core, and nothing to note" {
    plan
    assert_plan '.format == 1 and .notes == []'
    assert_plan '[.ranks[].cpus] == [range(32) | [.]]'
    assert_plan '[.ranks[] | .rank, .local_rank] == [range(32) | ., .]'
}

@test "each rank sits beside its GPU, in whatever order the GPUs are named" {
    plan --gpus 0000:61:00.0,0000:01:00.0,0000:41:00.0 --cpus 12 --ranks-per-gpu 1
    assert_plan '[.ranks[] | [.gpus[].pci, .numa[], .memory[], .threads, .cpus[0]]] ==
        [["0000:01:00.0", 0, 0, 4, 0], ["0000:41:00.0", 2, 2, 4, 16], ["0000:61:00.0", 3, 3, 4, 24]]'
}

@test "ranks that see all GPUs sit beside the one that their local rank selects" {
    plan --gpus 0000:61:00.0,0000:01:00.0 --cpus 2 --gpu-visibility all
    assert_plan '[.ranks[].numa[]] == [3, 0]'
}

@test "a GPU outside the mask gets cores of its own package, and a note" {
    plan --gpus 0000:61:00.0 --cpu-list 0-23 --cpus 2
    assert_plan '[.ranks[].numa[]] == [2, 2]'
    assert_plan '.notes | length == 1 and (.[0] | test("2 ranks are away from"))'
}

@test "fewer ranks get the CPUs as threads, each rank within a cache" {
    plan --cpus 8 --ranks-per-node 2
    assert_plan '[.ranks[] | .threads, .cpus] == [4, [0, 1, 2, 3], 4, [16, 17, 18, 19]]'
}

@test "four cores of two threads run 8, 3 or 1 CPUs' worth of ranks, or a rank a core" {
    synthetic 'core:4 pu:2'
    plan --cpus 8
    assert_plan '[.ranks[].cpus[]] == [range(8)]'
    plan --cpus 3
    assert_plan '[.ranks[].cpus[]] == [0, 2, 4]'
    plan --cpus 1
    assert_plan '[.ranks[].cpus[]] == [0]'
    plan --cpus 8 --threads-per-rank 2
    assert_plan '[.ranks[].cpus] == [[0, 1], [2, 3], [4, 5], [6, 7]]'
    plan --cpus 8 -n 4 --threads-per-rank 1 --bind cores
    assert_plan '[.ranks[].cpus[]] == [0, 2, 4, 6]'
}

@test "more ranks than CPUs share evenly, with a note" {
    plan --cpu-list 2,3,6 -n 7
    assert_plan '[.ranks[].cpus] | group_by(.) | map([.[0][], length]) | map(.[0]) == [2, 3, 6]
        and (map(.[1]) | sort) == [2, 2, 3]'
    assert_plan '.notes[0] | test("7 ranks share 3 CPUs")'
}

@test "options that contradict each other or cannot be met are refused with the numbers" {
    assert_refused '-n 5 contradicts .* make 4 ' -n 5 --ranks-per-node 4
    assert_refused '--ranks-per-host 3 contradicts .* make 8 ' --gpus "$GPUS" --ranks-per-gpu 2 \
        --ranks-per-host 3
    assert_refused '--threads-per-rank 8 is more than the 4 CPUs' --cpus 4 --threads-per-rank 8
    assert_refused 'need 12 CPUs, but node 0 has 8' --cpus 8 -n 3 --threads-per-rank 4
    assert_refused 'has 0 GPUs' --ranks-per-gpu 1
    assert_refused 'needs 33 physical cores, .* has 32' --cpus 33 --bind cores
    assert_refused '64-65' --cpu-list 64-65
}

# The namespaces hide this machine's other programs, and other jobs' claims.
@test "a rank leaves its usual CPU to a program that is pinned there" {
    local alone=(unshare --map-root-user --pid --fork --kill-child --mount-proc --net)
    need "hiding other programs takes namespaces" "${alone[@]}" true
    need "a choice takes two CPUs" test "$(nproc)" -ge 2
    timeout 60 "${alone[@]}" bash -ec '
        planned_cpu() { htmpirun --dry-run --json --mpi none --cpus 1 true | jq ".ranks[0].cpus[0]"; }
        planned_cpu >usual
        sleep 60 &
        taskset -cp "$(<usual)" $! >/dev/null
        planned_cpu >beside'
    assert_has beside '^[0-9]+$'
    (($(<beside) != $(<usual)))
}

@test "a file that is no topology is refused by name" {
    echo '<topology version="2.0"><object type="Machine"/></topology>' >broken.xml
    : >empty.xml
    sed 's/ complete_cpuset="[^"]*"//' "$TOP/test/topologies/four-gpus.xml" >edited.xml
    local file
    for file in broken.xml empty.xml edited.xml missing.xml; do
        TOPOLOGY=$file assert_refused "htmpirun: .*$file"
    done
}

@test "the report of a thousand ranks fits a screen" {
    synthetic 'pack:4 numa:4 core:64 pu:1'
    dry_run -n 1000 >report
    assert_has report '^1000 ranks in 1 node on 1 host$'
    assert_has report '^938-999 .* 15 '
    (($(wc -l <report) <= 24))
}

@test "a name with markup in it stays text in the JSON and the picture" {
    local name='GPU-<b>\&"'
    plan --gpus "$name" --cpus 1 --svg plan.svg
    assert_plan '.ranks[0].gpus[0].id == $name' --arg name "$name"
    assert_equal "$(xmllint --xpath 'string(//*[@class="gpu-name"])' plan.svg)" "$name: rank 0"
}

@test "an H200 machine gets the same plan from an hwloc with and without NVML" {
    local gpus=0000:06:00.0,0000:16:00.0,0000:96:00.0,0000:e6:00.0 name
    for name in h200x4-epyc-nps4-ib h200x4-epyc-nps4-ib-pcionly; do
        capture "$name"
        plan --gpus "$gpus" --ranks-per-gpu 1
        assert_plan '[.ranks[].numa] == [[0, 1], [2, 3], [4, 6], [5, 7]]'
        plan --gpus "$gpus" --cpus 4
        assert_plan '[.ranks[].numa[]] == [1, 2, 6, 7]'
        jq -c '.ranks[].cpus' plan.json >"$name"
    done
    cmp h200x4-epyc-nps4-ib{,-pcionly}
}

@test "each die of an MI250X machine has its rank on the cache that it is attached to" {
    capture mi250x-tioga-nps4
    plan --gpus 0,1,2,3,4,5,6,7 --cpus 8
    assert_plan '[.ranks[] | [.gpus[].id, .cpus[]]] ==
        [["4", 0], ["5", 8], ["2", 16], ["3", 24], ["6", 32], ["7", 40], ["0", 48], ["1", 56]]'
    plan --gpus 5 --cpus 2
    assert_plan '[.ranks[].cpus[]] == [8, 9]'
}

@test "a Xeon Phi's MCDRAM is used only with --membind fast, and a GPU's memory never" {
    capture knl-snc4-flat-mcdram
    plan --cpus 4
    assert_plan '[.ranks[] | .numa + .memory] == [[0, 0], [1, 1], [2, 2], [3, 3]]'
    plan --cpus 4 --membind fast
    assert_plan '[.ranks[] | .numa + .memory] == [[0, 4], [1, 5], [2, 6], [3, 7]]'
    capture v100x4-power9-gpumem
    plan --cpus 2 --membind fast
    assert_plan '[.ranks[] | .numa + .memory] == [[0, 0], [8, 8]]'
}

@test "hybrid processors fill their fast cores first" {
    capture hybrid-raptorlake
    plan --cpus 6
    assert_plan '[.ranks[].cpus[]] == [0, 2, 4, 6, 8, 10]'
    capture hybrid-arm-gb10
    plan --cpus 10
    assert_plan '[.ranks[].cpus[]] == [5, 6, 7, 8, 9, 15, 16, 17, 18, 19]'
}

@test "a topology file is read however it was saved, or refused with the cause" {
    clean=$TOP/test/topologies/four-gpus.xml
    plan() { htmpirun --dry-run --json --ranks-per-gpu 1 --topology "$1"; }
    plan "$clean" >expected
    sed 's/$/\r/' "$clean" >crlf.xml
    { printf '\xef\xbb\xbf' && cat crlf.xml; } >bom.xml
    cmp expected <(plan crlf.xml)
    cmp expected <(plan bom.xml)
    cmp expected <(plan <(cat "$clean"))
    iconv -t UTF-16 "$clean" >utf16.xml
    fails_with 2 'utf16.xml has a NUL byte, as in UTF-16' --dry-run --topology utf16.xml
    sed 's/"NUMANode" os_index="3"/"NUMANode" os_index="2000000000"/' "$clean" >huge.xml
    fails_with 2 'huge.xml has a NUMA node with the os_index 2000000000' --dry-run --topology huge.xml
}
