#!/usr/bin/env bats
# What differs between the MPIs under mpirun: how ranks end, and what users ask of it or inherit for it.
# The hosts and MPIs are real, and HTCondor is a stand-in. RACE_ROUNDS repeats what could be a race.
# shellcheck disable=SC2016 # the dollars of the ranks' shells

load helpers
load by_hand

TEST_LAUNCH=${TEST_LAUNCH:-mpirun}

setup_file() {
    pool_boot ep1 ep2
}

use() {
    use_mpi "$1"
    program misbehave
    install -t "$SHARED" probe misbehave
    start_chirp
    defer stop_chirp
    rm -rf "${SHARED:?}"/{home,logs*}
    install -d -m 777 "$SHARED"/home/.{openmpi,prte}
}

# Two ranks on each host.
expect() { # STATUS ARGUMENT...
    start_nodes 'ep1 ep2' --start-timeout 30 --ranks-per-node 2 "${@:2}"
    await_nodes
    tr -d '\0' <err.0 >err
    assert_equal "${STATUSES[*]} (${NODE_ENV[*]} ${*:2})" "$1 $1 (${NODE_ENV[*]} ${*:2})"
}

# Passes the blank-separated WORDS through --mpirun-arg.
expect_with() { # STATUS WORDS ARGUMENT...
    local word words=()
    for word in $2; do
        words+=(--mpirun-arg "$word")
    done
    expect "$1" "${words[@]}" "${@:3}"
}

says() {
    assert_has <(grep '^htmpirun: ' err | tail -n 1) "$1"
}

endings() {
    use "$1"
    for ((round = 0; round < ${RACE_ROUNDS:-1}; round++)); do
        expect 42 misbehave 2 abort 42
        says 'node 1 .*rank 2 called MPI_Abort with code 42;'
        expect 1 misbehave 3 abort 0
        says 'rank 3 called MPI_Abort with code 0;'
        expect 1 misbehave 2 exit 0
        says 'node 1 .*rank 2 .*without MPI_Finalize'
        expect 14 misbehave 2 exit 14
        says 'rank 2 .* exited with status 14; see its output$'
        expect 1 misbehave 1 exit 1
        says 'rank 1 .* exited with status 1; see its output$'
        expect 139 misbehave 3 crash
        says 'rank 3 .*signal 11'
    done
    expect 6 misbehave 1 error # MPI_ERR_RANK
    says 'rank 1 |a rank has .*met an MPI error'
    expect 0 sh -c 'printf "%s\n" "MPI_ABORT was invoked on rank 0" "with errorcode 0." "Errorcode: 0" \
        "Abort(0) on node 0: application called MPI_Abort(MPI_COMM_WORLD, 0) - process 0" >&2'
    expect 3 sh -c '[ $HTMPI_RANK = 1 ] || exit 0; echo Connection reset by peer >&2; exit 3'
    says 'rank 1 .* exited with status 3; see its output$'
    assert_equal "$(wc -l <err)" 2
}

@test "each way for a rank to end gives its own status and names it, under Open MPI 5" {
    endings ompi5
}

@test "each way for a rank to end gives its own status and names it, under Open MPI 4.1" {
    endings ompi4
}

@test "under Hydra a rank's own status is kept, and an abort has Hydra's" {
    use mpich
    for ((round = 0; round < ${RACE_ROUNDS:-1}; round++)); do
        expect 42 misbehave 2 abort 42
        expect 137 misbehave 2 abort 137
        expect 14 misbehave 2 exit 14
        says 'rank 2 .* exited with status 14; see its output$'
        expect 1 misbehave 2 exit 0
        says 'rank 2 .*without MPI_Finalize'
        expect 139 misbehave 3 crash
        says 'rank 3 .*signal 11'
        expect 6 misbehave 1 error # MPI_ERR_RANK
        expect 1 misbehave 1 abort 0
    done
    expect 1 sh -c './misbehave 2 shirk 0; true'
    says 'rank 2 exited without MPI_Init, while rank [013] waits for it'
    expect 0 sh -c './probe; [ $HTMPI_RANK = 0 ] || sleep 1.5'
}

keeps_going() { # MPI MPIRUN_WORDS
    use "$1"
    expect_with 3 "$2" sh -c '[ $HTMPI_RANK != 1 ] || exit 3; sleep 0.5; echo finished'
    assert_equal "$(xargs <out.0)" 'finished finished finished'
    expect 3 --keep-going misbehave 1 quit 3
    assert_equal "$(grep -c finishes out.0)" 3
    expect 42 --keep-going misbehave 1 abort 42
    expect 0 --keep-going probe
    assert_empty err
}

@test "ranks outlive a failed one when asked to, under Open MPI 5" {
    keeps_going ompi5 '--mca orte_abort_on_non_zero_status 0'
}

@test "ranks outlive a failed one when asked to, under Open MPI 4.1" {
    keeps_going ompi4 '--mca orte_abort_on_non_zero_status 0'
}

@test "ranks outlive a failed one when asked to, under MPICH, which Hydra cannot do" {
    TEST_LAUNCH=direct keeps_going mpich -disable-auto-cleanup
    expect 2 --launch mpirun --keep-going probe
    says 'keep-going takes a direct launch'
}

BOTH_STREAMS=(sh -c 'echo out$HTMPI_RANK; echo err$HTMPI_RANK >&2')
DATE='[A-Z][a-z]{2} [A-Z][a-z]{2} [ 0-9]{2} [0-9:]{8} [0-9]{4}'

loses_nothing() {
    for ((round = 0; round < ${RACE_ROUNDS:-1}; round++)); do
        expect_with 3 "$1" sh -c '[ $HTMPI_RANK = 3 ] || exit 0; seq 100000; echo LAST >&2; exit 3'
        assert_equal "$(wc -l <out.0) $(grep -c LAST err)" '100000 1'
    done
}

@test "mpirun's output options give what they give under Open MPI 4.1" {
    use ompi4
    loses_nothing --tag-output
    expect_with 0 '--tag-output --timestamp-output' "${BOTH_STREAMS[@]}"
    assert_has out.0 "^$DATE\[1,3\]<stdout>:out3$"
    expect_with 0 '--output-filename logs' "${BOTH_STREAMS[@]}"
    assert_equal "$(cat "$SHARED"/logs/1/rank.3/std{out,err} | xargs) $(wc -l <out.0)" 'out3 err3 4'
    expect_with 0 '--output-filename logs2:nojobid,nocopy -merge-stderr-to-stdout' "${BOTH_STREAMS[@]}"
    assert_equal "$(sort "$SHARED"/logs2/rank.2/* | xargs)" 'err2 out2'
    assert_empty out.0 err
}

@test "mpirun's output options give what they give under Open MPI 5" {
    use ompi5
    loses_nothing --tag-output
    expect_with 0 '--tag-output --timestamp-output' "${BOTH_STREAMS[@]}"
    assert_has out.0 "^\[$DATE\]\[1,3\]<stdout>: out3$"
    expect_with 0 '--output-filename logs' "${BOTH_STREAMS[@]}"
    assert_equal "$(cat "$SHARED"/logs.prterun-*@1.3.{out,err} | xargs)" 'out3 err3'
    expect_with 0 '--output rank,dir=logs:nocopy' "${BOTH_STREAMS[@]}"
    assert_equal "$(cat "$SHARED"/logs/prterun-*/rank.2/stderr)" '[2]<stderr>: err2'
    assert_empty out.0 err
}

@test "mpirun's output options give what they give under MPICH" {
    use mpich
    loses_nothing -l
    assert_has out.0 '^\[3\] 100000$'
    expect_with 0 '-prepend-pattern %r/%h: -errfile-pattern logs.%r' "${BOTH_STREAMS[@]}"
    assert_has out.0 '^3/ep2.pool.test:out3$'
    assert_equal "$(cat "$SHARED/logs.0")" '0/ep1.pool.test:err0'
}

refuses() { # WORDS...
    local words
    for words; do
        expect_with 2 "$words" touch logs
        says "$words.* cannot be honoured; "
        [[ ! -e $SHARED/logs ]]
    done
}

honours_or_refuses() {
    use "$1"
    refuses --get-stack-traces '--map-by node' '--host ep1' '-np all' '--stdin all' --xml valgrind \
        '--mca plm_rsh_args -q' '--mca rmaps_base_mapping_policy node' '--prefix /tmp'
    expect_with 0 "--bind-to none -x TMPDIR=/shared/home --wdir home --prefix $MPI_PREFIX
        --report-bindings --mca plm_rsh_no_tree_spawn 1 --allow-run-as-root" probe
    assert_ranks 'length == 4 and all(.cwd == "/shared/home" and .env.TMPDIR == .cwd)'
    assert_has err '\(unbound\)'
}

@test "an option about launching is honoured or refused by name, under Open MPI 5" {
    honours_or_refuses ompi5
}

@test "an option about launching is honoured or refused by name, under Open MPI 4.1" {
    honours_or_refuses ompi4
}

@test "an option about launching is honoured or refused by name, under MPICH" {
    use mpich
    refuses '-ppn 1' '-hosts ep1' '-bind-to user:1' '-launcher ssh' -genvnone valgrind
    expect_with 0 '-bind-to none -genv TMPDIR /shared/home -wdir home' probe
    assert_ranks 'length == 4 and all(.cwd == "/shared/home" and .env.TMPDIR == .cwd)'
}

@test "a count and each form of a variable are honoured, under MPICH" {
    use mpich
    expect_with 0 '-genv A=1 -env B=2=3 -genv C 4=5 -np 3' printenv A B C
    assert_equal "$(sort out.0 | xargs)" '1 1 1 2=3 2=3 2=3 4=5 4=5 4=5'
    echo '-np 1' >"$SHARED/home/.mpiexec.hydra.conf"
    runs_despite
}

other_spellings() {
    use "$1"
    expect_with 0 '--map-by :OVERSUBSCRIBE --bind-to CORE -np 3 --with-ft no' probe
    assert_ranks 'length == 3 and all(.size == 3 and (.cpus | length) == 1)'
    expect_with 0 '--mca hwloc_base_binding_policy NONE --report-bindings' true
    assert_has err '\(unbound\)'
    expect_with 3 '--runtime-options error-nonzero-status=false' \
        sh -c '[ $HTMPI_RANK != 1 ] || exit 3; sleep 0.5; echo finished'
    assert_equal "$(xargs <out.0)" 'finished finished finished'
}

@test "mpirun's ways to count, bind, oversubscribe and keep going are honoured, under Open MPI 5" {
    other_spellings ompi5
}

@test "mpirun's ways to count, bind, oversubscribe and keep going are honoured, under Open MPI 4.1" {
    other_spellings ompi4
}

@test "Open MPI's kill timeout and fault tolerance are refused" {
    use ompi5
    refuses '--mca odls_base_sigkill_timeout 5'
    says 'use --grace'
    refuses '--with-ft ulfm'
}

tunes() {
    use "$1"
    printf '%s\n' 'orte_tag_output = 1 # a comment' '--mca one "a b" -mca two 2 -x A=b -x C = d' 'empty =' \
        >"$SHARED/home/first"
    printf '%s\n' one=weak two=weak three=3 >"$SHARED/home/second"
    expect_with 0 '--mca two given --tune home/first,/shared/home/second' \
        sh -c 'echo $OMPI_MCA_one $OMPI_MCA_two $OMPI_MCA_three $A $C'
    assert_has out.0 '^\[1,3\]<stdout>: ?a b given 3 b d$'
    echo '--mca rmaps_base_mapping_policy node' >"$SHARED/home/maps"
    for option in --tune -am; do
        expect_with 2 "$option home/maps" true
        says 'rmaps_base_mapping_policy=node, in .*home/maps, cannot be honoured; '
    done
    echo '--xml' >"$SHARED/home/stray"
    expect_with 2 '--tune home/stray' true
    says 'xml, in home/stray, cannot be honoured; '
    echo '-x A=b --mca one 1' | on ep1 tee /tmp/only-here >/dev/null
    expect_with 0 '--tune /tmp/only-here' printenv A OMPI_MCA_one
    assert_equal "$(sort out.0 | xargs)" '1 1 1 1 b b b b'
}

@test "a --tune file counts as the options in it, under Open MPI 5" {
    tunes ompi5
    install -m 0 "$SHARED"/home/{second,unreadable}
    expect_with 125 '--tune home/unreadable' true
    assert_has err home/unreadable
}

@test "a --tune file counts as the options in it, under Open MPI 4.1" {
    tunes ompi4
}

runs_despite() { # VARIABLE...
    NODE_ENV=(HOME=/shared/home "$@")
    expect 0 probe
    assert_ranks 'length == 4 and all(.size == 4 and (.cpus | length) == 1 and .shared_size == 2)'
    grep -q 'deprecated MCA' err || assert_empty err
}

# As in a glidein that srun or another mpirun has started.
OUTER=(SLURM_JOBID=1 SLURM_JOB_ID=1 SLURM_NODELIST='far[1-9]' SLURM_TASKS_PER_NODE=1 SLURM_NNODES=9
    SLURM_STEP_ID=0 SLURM_PROCID=5 SLURM_NODEID=5 SLURM_CPU_BIND_TYPE=mask_cpu PBS_JOBID=1 PBS_ENVIRONMENT=B
    PBS_NODEFILE=/no LSB_JOBID=1 LSB_MCPU_HOSTS='far 1' SGE_ROOT=/no ARC=x PE_HOSTFILE=/no JOB_ID=1
    PMI_FD=9 PMI_RANK=5 PMI_SIZE=9 PMI_PORT=127.0.0.1:1 PMIX_RANK=5 PMIX_NAMESPACE=outer
    'PMIX_SERVER_URI'{2,21,3,4,41}'=outer.0;tcp4://127.0.0.1:1' PMIX_GDS_MODULE=ds21
    OMPI_UNIVERSE_SIZE=9 OMPI_COMM_WORLD_RANK=5 OMPI_MCA_ess=pmi OMPI_MCA_orte_launch=1)

PARAMETERS=(rmaps_base_mapping_policy=slot rmaps_default_mapping_policy=node rmaps=seq
    rmaps_base_ranking_policy=node rmaps_base_no_schedule_local=1 rmaps_base_n_pernode=1
    hwloc_base_binding_policy=socket hwloc_base_cpu_list=999 hwloc_default_cpu_list=999
    'plm_rsh_args=-o ConnectTimeout=5' 'plm_ssh_args=-o ConnectTimeout=5' plm=slurm ras=slurm
    plm_rsh_agent=/no orte_rsh_agent=/no plm_rsh_no_tree_spawn=0 plm_rsh_num_concurrent=1
    {o,p}rte_default_hostfile=/no {o,p}rte_launch_agent=/no {o,p}rte_max_vm_size=1 orte_rankfile=/no
    orte_fork_agent=/no orte_xml_output=1 odls_base_sigkill_timeout=100)

inherits() {
    use "$1"
    TEST_LAUNCH=direct runs_despite "${OUTER[@]}" "${PARAMETERS[@]/#/OMPI_MCA_}"
    runs_despite "${OUTER[@]}"
    runs_despite "${PARAMETERS[@]/#/OMPI_MCA_}"
    runs_despite "${PARAMETERS[@]/#/PRTE_MCA_}" PRTE_MCA_prte_signal=
    printf '%s\n' "${PARAMETERS[@]}" >"$SHARED/home/.prte/mca-params.conf"
    runs_despite
    mv "$SHARED"/home/.{prte,openmpi}/mca-params.conf
    runs_despite
    expect 0 --report true
    assert_has err 'rmaps_base_mapping_policy=slot, from /shared/home/.openmpi/mca-params.conf, is kept from'
}

@test "no inherited setting breaks a launch under Open MPI 5" {
    inherits ompi5
}

@test "no inherited setting breaks a launch under Open MPI 4.1" {
    inherits ompi4
}

inherits_named_files() {
    use "$1"
    printf '%s\n' "${PARAMETERS[@]}" btl_tcp_if_exclude=lo >"$SHARED/home/lines"
    printf -- '--mca %s "%s"\n' orte_launch_agent /no rmaps seq >"$SHARED/home/options"
    for setting in mca_param_files=/shared/home/lines mca_base_envar_file_prefix=home/{lines,options}; do
        runs_despite "OMPI_MCA_$setting"
        expect 0 --report true
        assert_has err "rmaps=seq, from .*${setting#*=}, is kept from"
    done
    NODE_ENV=()
    expect_with 0 '--mca mca_base_envar_file_prefix home/options' true
}

@test "no file that a parameter names breaks a launch under Open MPI 5" {
    inherits_named_files ompi5
}

@test "no file that a parameter names breaks a launch under Open MPI 4.1" {
    inherits_named_files ompi4
}

@test "no inherited setting breaks a launch under MPICH" {
    use mpich
    TEST_LAUNCH=direct runs_despite "${OUTER[@]}"
    runs_despite "${OUTER[@]}"
    runs_despite HYDRA_LAUNCHER_EXTRA_ARGS='-o ConnectTimeout=5' HYDRA_{BOOTSTRAP,LAUNCHER,RMK}=slurm \
        HYDRA_{HOST_FILE,LAUNCHER_EXEC,IFACE}=/no HYDRA_BINDING=user:999 HYDRA_ENV=all
    printf '%s\n' '-launcher ssh # a comment' '-ppn 1 -genv FROM_FILE yes' >"$SHARED/home/.mpiexec.hydra.conf"
    runs_despite
    assert_ranks 'all(.env.FROM_FILE == "yes")'
}
