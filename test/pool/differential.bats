#!/usr/bin/env bats
# Each command line runs twice in one job on two hosts: as `mpirun` in a script, and under the MPI's
# real mpirun. The two must agree. The lines have the shapes that public batch scripts have.
# shellcheck disable=SC2016 # the dollars of the scripts

load helpers

setup_file() {
    pool_boot ep1 ep2
    pool_gpus execute 4
    pool_start
    vary_sandboxes ep2
}

# A row has the MPIs that take the line (Open MPI 4.1 and 5.0, and Hydra), what it gives its ranks,
# and the line, in which @ stands for a program that reports on its rank.
#
#   count      a step that reserves a CPU and a GPU for each rank
#   divided    a step whose ranks divide their node, and see all of its GPUs
#   unbound    a step of which each rank has all of its node
#   real       htmpirun hands it to the real mpirun
#
# Only 4.1 has the lines that the mpirun of 5.0.7 gets wrong. That puts all ranks of --oversubscribe on
# the first host, skips numbers when it deals ranks to hosts of unequal size, and cannot map to its own
# address alone.
lines() {
    cat <<'LINES'
45H count @
45H count -n 1 @
45H count -np 4 @ input.dat
45H count -np 6 @ -np 3 --host x
45H count -n 8 @ 'two words' '' '*' '$HOME' 'é'
45H count -np $HTMPI_JOB_CPUS @
45- count --np 5 @
45- count -c 3 @
45H count -n 2 env A=wrapped @
45H count -np 2 nice -n 1 @
45H count -np 5 -wdir sub ../rank
45H count -np 5 -wdir "$PWD/sub" "$PWD/rank"
45H count -np 1 @ fail 3
45H count -np 6 @ fail 42
45H count -np 2 @ input <input
4-H count -np 1 @ first : -np 5 @ second
45- count -np 6 -x A -x B=set @
45- count -np 6 -x PATH -x 'B=a b=c' @
45- count -np 6 --mca btl self,tcp --mca pml ob1 @
45- count --allow-run-as-root -np 5 -mca coll_hcoll_enable 0 @
45- count -np 6 --map-by slot @
45- count -np 6 --map-by socket --bind-to core:overload-allowed @
45- count -np 3 --hostfile slots44 @
45- count -machinefile lines44 -np 7 @
45- count -np 2 -H ep2:4 @
45- count -np 5 --stdin 0 --report-bindings @
4-- count -q -np 5 @
45- divided -npernode 1 @
45- divided -pernode @
45- divided -N 2 @
45- divided -np 4 -npernode 2 @
45- divided -np 3 -npernode 2 @
45- divided -np $HTMPI_JOB_NODES --map-by ppr:1:node -x A @
45- divided --map-by ppr:4:node @
45- divided -np 2 --map-by node @
45- divided -np 5 --map-by node @
45- divided --map-by node @
45- divided -np 4 -bynode @
45- divided -np 4 --map-by node --rank-by slot @
4-- divided -np 6 --rank-by node @
45- divided -npernode 2 --rank-by node @
4-- divided -np 3 -q --map-by node @
45- divided -np 4 --map-by node @ fail 5
45- divided -H ep1,ep2 @
45- divided -H ep2,ep1,ep2 @
45- divided --host ep2:2,ep1:1 -np 3 @
45- divided -H ep1:1 -H ep2:2 @
4-- divided -H "$(hostname -i):2" @
45- divided -H "$(hostname):1,10.77.0.3:2" @
45- divided -H localhost:2,alias-of-ep2:1 @
45- divided --hostfile slots13 @
4-- divided --hostfile slots13 -np 3 --map-by node @
45- divided --hostfile slots44 -npernode 1 @
45- divided --oversubscribe -np 2 @
45- divided --oversubscribe -npernode 5 @
4-- divided --oversubscribe -np 11 @
4-- divided -np 9 --map-by :OVERSUBSCRIBE @
4-- divided --oversubscribe -H ep2:1,ep1:3 -np 7 @
45- divided --oversubscribe -np 9 --map-by node @
45- unbound -np 2 --bind-to none @
45- unbound --bind-to none @
45- unbound -npernode 1 --bind-to none @
45- unbound -np 4 -H ep1:2,ep2:2 -bind-to none -map-by slot -x A -x B=INFO -mca pml ob1 -mca btl ^openib @
45- divided --map-by ppr:1:node:PE=2 --bind-to core -x OMP_NUM_THREADS=2 @
45H count OMP_NUM_THREADS=2 -np 2 @
45H count OMP_NUM_THREADS=4 -np 1 @
45H count OMP_NUM_THREADS=2 @
45H count CUDA_VISIBLE_DEVICES=2,3 -np 2 @
45H count CUDA_VISIBLE_DEVICES= -np 2 @
45- divided -npernode 1 -x OMP_NUM_THREADS=3 @
4-- count -np 1 -x CUDA_VISIBLE_DEVICES=0 @ : -np 1 -x CUDA_VISIBLE_DEVICES=1,2 @
45- real -np 2 --rankfile ranks @
45- real -np 5 -mca plm_rsh_args '-p 2222' @
45- real -np 5 -mca plm_rsh_agent ssh -mca plm_rsh_no_tree_spawn 1 @
45- real -np 2 --nolocal @
45- real -np 5 --stdin none @ input <input
45- real --hostfile slots44 -H ep2 @
45- real -np 4 --map-by socket:span @
4-- real --app programs
4-- real -H ep2 -np 1 @ first : -H ep1 -np 1 @ second
4-- real --map-by node -np 1 @ first : -np 3 @ second
4-- real -np 4 --mca rmaps_base_mapping_policy node @
--H count -n 10 @
--H count -n 6 -genv B set -env C own @
--H count -env B own -genv B all -n 2 @
--H count -n 6 -genv B=joined -envall @
--H count -f colons44 -n 5 @
--H count -n 4 -map-by socket -bind-to core @
--H count -n 1 -env C first @ : -n 4 -env C second @
--H divided -ppn 1 @
--H divided -n 4 -ppn 1 @
--H divided -np 7 -ppn 2 @
--H divided -ppn 2 -n 3 @ fail 9
--H divided -f names @
--H divided -n 4 -f names @
--H divided -n 3 -machinefile reversed @
--H divided -f colons23 @
--H divided -hostfile colons23 -ppn 1 @
--H divided -hosts ep1,ep2,ep1 @
--H divided -hosts ep2:2,ep1:1 -n 5 @
--H divided -host ep2 -n 2 @
--H divided -hosts "$(hostname -i),10.77.0.3" -ppn 2 @
--H unbound -n 6 -bind-to none @
--H real -n 5 -genvlist A @
--H real -launcher ssh -n 5 @
--H real -configfile programs
--H real -n 1 @ first : @ second
--H real -v -ppn 1 -n 4 @
LINES
}

write_files() {
    mkdir sub
    echo line >input
    printf 'ep1 slots=4\nep2 slots=4\n' >slots44
    printf 'ep2 slots=3\nep1 slots=1\n' >slots13
    printf 'ep%s\n' 1 1 1 1 2 2 2 2 >lines44
    printf 'ep%s\n' 1:4 2:4 >colons44
    printf 'ep%s\n' 1:2 2:3 >colons23
    printf 'ep%s\n' 1 2 >names
    printf 'ep%s\n' 2 1 >reversed
    printf 'rank %s slot=0\n' 0=ep2 1=ep1 >ranks
    printf '%s\n' '-n 2 ./rank first' '-n 3 ./rank second' >programs

    # What must agree goes before the bar. A failing line fails in its last rank, once all have written.
    install /dev/stdin rank <<'RANK'
#!/bin/bash
rank=${OMPI_COMM_WORLD_RANK-$PMI_RANK} size=${OMPI_COMM_WORLD_SIZE-$PMI_SIZE}
here=${OMPI_COMM_WORLD_LOCAL_SIZE-$MPI_LOCALNRANKS}
[[ $1 != input || $rank != 0 ]] || read -r input
IFS=, read -ra gpus <<<"$CUDA_VISIBLE_DEVICES"
echo "$rank/$size $HOSTNAME ${OMPI_COMM_WORLD_LOCAL_RANK-$MPI_LOCALRANKID}/$here ${*@Q} in ${PWD#"$TOP_FOLDER"}" \
    "A=$A B=$B C=$C $OMPI_MCA_pml $input|${HTMPI_RANK:+step}|$here|$OMP_NUM_THREADS|$OMP_THREAD_LIMIT|${#gpus[@]}" >"$RESULTS/$rank"
[[ $1 == fail && $rank == $((size - 1)) ]] || exit 0
until (($(ls "$RESULTS" | wc -l) == size)); do sleep 0.02; done
exit "$2"
RANK
    cat >steps <<'SCRIPT'
export A=exported TOP_FOLDER=$PWD PMIX_MCA_mca_base_param_files=none # or 5.0.7 crashes with several programs
number=0
while read -r _ _ line <&3; do
    number=$((number + 1)) setting=
    [[ $line != [A-Z]*=* ]] || setting=${line%% *} line=${line#* }
    for mpirun in mpirun "$1"; do
        [[ $mpirun == mpirun ]] && RESULTS=/shared/results/$number.ours || RESULTS=/shared/results/$number.real
        mkdir "$RESULTS"
        eval "RESULTS=$RESULTS $setting timeout 20 $mpirun ${line//@/./rank}" &>"$RESULTS.log"
        echo $? >"$RESULTS.status"
    done
done 3<rows
SCRIPT
    transfer ./*
}

# Prints what is wrong with one line's results.
judge() { # FOLDER KIND LINE
    local ranks rank facts is_step here threads limit gpus real_facts real_threads real_limit real_gpus
    local status=0
    [[ $3 != *' fail '* ]] || status=${3##* }
    [[ $(cat "$1".{ours,real}.status | xargs) == "$status $status" ]] || echo "statuses $(cat "$1".*.status | xargs)"
    ranks=$(ls "$1.real")
    [[ -n $ranks && $ranks == $(ls "$1.ours") ]] || { echo 'other ranks, or none' && return; }
    for rank in $ranks; do
        IFS='|' read -r facts is_step here threads limit gpus <"$1.ours/$rank"
        IFS='|' read -r real_facts _ _ real_threads real_limit real_gpus <"$1.real/$rank"
        # Hydra counts local ranks anew for each entry of a host, and htmpirun over the whole host.
        [[ $3 != *ep1,ep2,ep1* ]] || facts=${facts/ ?\/? / } real_facts=${real_facts/ ?\/? / }
        [[ $facts == "$real_facts" ]] || echo "'$facts', not '$real_facts'"
        [[ $2:$is_step == @(real:|@(count|divided|unbound):step) ]] || echo "rank $rank is no $2 one"
        ((limit >= real_limit)) || echo "rank $rank is limited to $limit threads"
        case $2:$3 in
        *OMP_NUM_THREADS* | unbound:* | real:*) ((threads == real_threads)) ;;
        divided:*) ((threads >= (here < 4 ? 4 / here : 1))) ;;
        esac || echo "rank $rank has $threads threads, and there $real_threads"
        case $2:$3 in
        *CUDA_VISIBLE_DEVICES* | divided:* | unbound:* | real:*) ((gpus == real_gpus)) ;;
        *) ((gpus >= (here < 4 ? here : 4))) ;;
        esac || echo "rank $rank has $gpus GPUs, and there $real_gpus"
    done
}

agrees() { # MPI LETTER
    local number=0 kind line faults
    use_mpi "$1"
    lines | grep "^[45H-]*$2" >rows
    write_files
    rm -rf "$SHARED/results"
    install -d -m 777 "$SHARED/results"
    on ep1 sh -c 'grep -q alias /etc/hosts || echo 10.77.0.3 alias-of-ep2 >>/etc/hosts'
    submit "arguments = --script steps $MPI_PREFIX/bin/mpirun" 'request_cpus = 4' 'request_gpus = 4' "$(nodes_on ep1 ep2)"
    PATIENCE=600 wait_job
    assert_exit 0
    while read -r _ kind line; do
        number=$((number + 1))
        faults=$(judge "$SHARED/results/$number" "$kind" "$line")
        [[ -z $faults ]] || printf '%s\n' "mpirun $line" "$faults" "$(head -n 8 "$SHARED/results/$number".*.log)"
    done <rows >differences
    [[ ! -s differences ]] || fail "$(cat differences)"
    assert_empty err.0
    assert_no_leftovers
    echo "# $number lines agree under $1" >&3
}

@test "each line does as a step what it does under the mpirun of Open MPI 4.1" {
    agrees ompi4 4
}

@test "each line does as a step what it does under the mpirun of Open MPI 5" {
    agrees ompi5 5
}

@test "each line does as a step what it does under Hydra" {
    agrees mpich4 H
}
