#!/usr/bin/env bats
# Both of htmpirun's launches, bare mpirun and Slurm's srun, in shuffled turns on one host of the pool,
# outside HTCondor.
# shellcheck disable=SC2016 # the dollars of the host's shell

load ../pool/helpers
load samples

setup_file() {
    "$TOP/test/rig/root" bench >/dev/null
    pool_boot ep1
    install_stopwatch
    start_slurm
}

# One node of 16 CPUs, without cgroups or accounting, and an allocation of all of it.
start_slurm() {
    install -D /dev/stdin "$(pool root ep1)/etc/slurm/cgroup.conf" <<<CgroupPlugin=disabled
    cat >"$(pool root ep1)/etc/slurm/slurm.conf" <<'CONF'
ClusterName=test
SlurmctldHost=ep1
SlurmUser=root
StateSaveLocation=/tmp/slurm-state
SlurmdSpoolDir=/tmp/slurm-spool
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName=ep1 CPUs=16
PartitionName=all Nodes=ep1 Default=YES
CONF
    on ep1 sh -ec 'mkdir -p /run/munge; munged --force; slurmctld; slurmd' 3>&-
    wait_for eval '[[ $(on ep1 sinfo --noheader --format %T) == idle ]]'
    pool user ep1 salloc --no-shell --ntasks 16 3>&-
}

teardown() {
    [[ -n ${BATS_TEST_COMPLETED:-} ]] || cat err
}

on_host() { # COMMAND...
    rm -f "$SHARED"/times/*
    pool user ep1 env -C /shared HOME=/tmp "${YIELD[@]}" timeout 120 "$@" >out 2>err
}

# The peers are kept from probing for fabrics, which can take them a second.
TUNING=('OMPI_MCA_btl=^ofi' 'OMPI_MCA_mtl=^psm,psm2,ofi' 'OMPI_MCA_pml=^ucx' 'OMPI_MCA_osc=^ucx')

use() { # MPI
    use_mpi "$1"
    program workloads
    install -t "$SHARED" workloads
    YIELD=()
}

run_as() { # CONTENDER RANKS PROGRAM...
    local timed=(/shared/stopwatch /shared/times/0)
    case $1 in
    'bare mpirun')
        on_host env "${TUNING[@]}" "${timed[@]}" "$MPI_PREFIX/bin/mpirun" --mca plm_rsh_agent false \
            "${BINDING[@]}" -n "${@:2}"
        ;;
    srun) on_host env "${TUNING[@]}" SLURM_JOB_ID=1 PMIX_MCA_psec=native "${timed[@]}" srun --mpi=pmix -n "${@:2}" ;;
    htmpirun) on_host "${timed[@]}" htmpirun --mpi-prefix "$MPI_PREFIX" -n "${@:2}" ;;
    direct) on_host "${timed[@]}" htmpirun --mpi-prefix "$MPI_PREFIX" --launch direct -n "${@:2}" ;;
    esac
}

# Calls FUNCTION with each CONTENDER, in a new order each round. The first round has the order
# given, which is that of the table.
in_turns() { # ROUNDS FUNCTION CONTENDER...
    local round contenders contender
    for contender in "${@:3}"; do
        "$2" "$contender"
    done
    for ((round = 1; round < $1; round++)); do
        mapfile -t contenders < <(shuf --echo "${@:3}")
        for contender in "${contenders[@]}"; do
            "$2" "$contender"
        done
    done
}

time_start() { # CONTENDER
    run_as "$1" "$RANKS" ./workloads
    assert_equal "$(grep -c initialized out)" "$RANKS"
    sample "$MPI, $RANKS ranks: the launcher's start until all have passed MPI_Init, ms" "$1" \
        "$(milliseconds "$(figure started "$SHARED/times/0")" "$(figure initialized out)")"
    sample "$MPI, $RANKS ranks: from there until the launcher's exit, ms" "$1" \
        "$(milliseconds "$(figure initialized out)" "$(figure exited "$SHARED/times/0")")"
}

starts() { # MPI
    use "$1"
    BINDING=(--oversubscribe)
    for RANKS in 2 16; do
        ((RANKS <= $(nproc))) || YIELD=(OMPI_MCA_mpi_yield_when_idle=1)
        in_turns $((3 * BENCH_REPEATS)) time_start 'bare mpirun' srun htmpirun direct
    done
}

@test "start under Open MPI 4.1" {
    starts ompi4
}

@test "start under Open MPI 5" {
    starts ompi5
}

# The step that is timed is a script's second.
time_step() { # CONTENDER
    case $1 in
    'step '*)
        printf 'htmpirun --launch %s -n 2 true\n' "${1#step }" >"$SHARED/steps.sh"
        printf '/shared/stopwatch /shared/times/0 %s\n' "$(<"$SHARED/steps.sh")" >>"$SHARED/steps.sh"
        on_host htmpirun --mpi-prefix "$MPI_PREFIX" --script steps.sh
        ;;
    *) run_as "$1" 2 true ;;
    esac
    sample "$MPI: two ranks of an empty program, ms" "$1" \
        "$(milliseconds "$(figure started "$SHARED/times/0")" "$(figure exited "$SHARED/times/0")")"
}

@test "steps of an empty program" {
    BINDING=()
    for mpi in ompi4 ompi5; do
        use "$mpi"
        in_turns $((3 * BENCH_REPEATS)) time_step 'bare mpirun' srun 'step mpirun' 'step direct'
    done
}

time_speed() { # CONTENDER
    run_as "$1" 2 env OMP_NUM_THREADS=1 ./workloads speed
    sample "$MPI: 8-byte latency, us" "$1" "$(figure latency out)"
    sample "$MPI: 1 MiB bandwidth, GB/s" "$1" "$(figure bandwidth out)"
    sample "$MPI: stencil sweep, us" "$1" "$(figure stencil out)"
}

@test "speed beside mpirun that is bound by hand" {
    BINDING=(--bind-to core)
    for mpi in ompi4 ompi5; do
        use "$mpi"
        in_turns $((6 * BENCH_REPEATS)) time_speed 'bare mpirun' htmpirun direct
    done
}
