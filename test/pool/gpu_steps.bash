# For tests of which way GPU buffers really go. Open MPI and UCX run their CUDA code on the simulated
# driver, whose counters gpu_pairs reads for a message between each two ranks. ep1 and ep2 have four
# GPUs, and ep3 has neither a GPU nor a driver.
# shellcheck disable=SC2016 # the dollars of jq and of the jobs' shells

load ../support/gpu_driver

setup_file() {
    pool_gpus ep1 4
    pool_gpus ep2 4
    pool_config ep3 'MACHINE_RESOURCE_GPUs = 0'
    pool_up ep1 ep2 ep3
    can_have_pool || return 0
    install_driver ep1
    install_driver ep2
}

# run_steps MPI 'NODE...' LINE...: a job that runs these lines. `step` is htmpirun, and `bare` the
# MPI's own mpirun in node 0's slot, with CUDA switched on. Each prints one value of JSON.
# ENVIRONMENT may hold a variable for the whole job.
run_steps() {
    use_mpi "$1"
    program gpu_pairs
    cat - <(printf '%s\n' "${@:3}") >steps.sh <<'SCRIPT'
record() {
    timeout 60 "${@:2}" >"$TMPDIR/out" 2>"$TMPDIR/err"
    printf '{"status": %d, "step": "%s", "pairs": [%s], ' $? "$1" "$(grep '^{' "$TMPDIR/out" | paste -sd,)"
    printf '"said": "%s"}\n' "$(grep -hv '^{' "$TMPDIR"/{out,err} | tr -d '"\\\t' | sed 's/$/\\n/' | tr -d '\n')"
}
step() {
    record "$*" htmpirun --report "$@"
}
bare() {
    record "bare $*" env -u OMPI_MCA_orte_default_hostfile -u PRTE_MCA_prte_default_hostfile \
        HOME="$TMPDIR" "$PREFIX/bin/mpirun" --mca opal_cuda_support 1 \
        --mca plm_rsh_agent false --oversubscribe --bind-to none "$@"
}
SCRIPT
    transfer steps.sh
    # shellcheck disable=SC2086 # a list of nodes
    PATIENCE=300 run_job 'arguments = --files off --script steps.sh' \
        "environment = \"PREFIX=$MPI_PREFIX ${ENVIRONMENT:-}\"" "$(nodes_on $2)"
    assert_exit 0
}

# What the report claims for a pair, as its share of direct bytes.
DEFINITIONS='
    def on_gpus: select(.gpus | all(. != ""));
    def share(kind): [.pairs[] | on_gpus | select(.kind == kind).direct] | if . == [] then null else add / length end;
    def is_bare: .step | startswith("bare");
    def is_early: .step | endswith("early");
    def claimed($pair): (.said | capture("transport: .*; GPU buffers (?<it>.*)").it) as $claim |
        (if $pair.kind == "between hosts" then $pair.kind else "(\($pair.kind)|within a host)" end) as $place |
        if ($claim | test("before MPI_Init")) and (is_early | not) then 0
        elif $claim | test("by CUDA IPC \($place)") then 1
        elif $claim | test("by CUDA IPC for peers \($place)") then
            $pair.gpus | map(.[6:7] | tonumber / 2 | floor) | if .[0] == .[1] then 1 else 0 end
        elif $claim | test("through host memory") then 0 else null end;'

# assert_steps [SELECTOR] CONDITION: it is true of each of htmpirun's steps whose words match.
assert_steps() {
    local wrong selector=${2:+$1}
    wrong=$(jq -sr --arg selector "$selector" "$DEFINITIONS"' . as $all |
        map(select((is_bare | not) and (.step | test($selector)))) |
        if . == [] then "there is no such step" else .[] | select(('"${2:-$1}"') != true) |
            "\(.step): status \(.status)\n\(.said)\(.pairs | map(tojson) | join("\n"))" end' out.0)
    [[ -z $wrong ]] || fail "not true: ${2:-$1}" "$(head -n 60 <<<"$wrong")"
}

# Every message arrived, went wholly one way, and went as the report says.
assert_truthful() { # [SELECTOR]
    assert_steps "${1:-.}" '.status == 0 and [.pairs[] | on_gpus] != [] and all(.pairs[]; .intact)'
    assert_steps "${1:-.}" '. as $step | all(.pairs[] | on_gpus; . as $pair |
        .direct + .staged == 1 and .direct == ($step | claimed($pair)))'
}

# Bare mpirun is kept in its slot, and under no launcher can IPC leave that.
assert_no_worse_than_bare() { # [SELECTOR]
    assert_json out.0 "$DEFINITIONS"'map(select(is_bare)) | . != [] and all(.status == 0)'
    assert_steps "${1:-.}" 'is_early as $early | share("within a slot") >=
        ($all | map(select(is_bare and is_early == $early) | share("within a slot")) | max // 2)'
}
