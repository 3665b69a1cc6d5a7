#!/usr/bin/env bats
# mpirun's and srun's options, and several programs in one world, on this machine alone.
# shellcheck disable=SC2016 # the dollars of jq and of the scripts

load helpers

MACHINE=(--topology "$TOP/test/topologies/four-gpus.xml" --gpus '')

# Three nodes on two hosts, for dry runs.
three_nodes() {
    printf '%s\n' "0 $(hostname) 22 me $PWD" "1 b.example 22 me $PWD" "2 b.example 22 me $PWD" >contact
}

plan() {
    htmpirun --dry-run --json "$@" >plan
}

nodes_of() {
    plan --contact-file contact --cpus 4 "$@"
    jq -j '.ranks[].node' plan
}

in_script() { # LINE...
    printf '%s\n' "$@" >steps
    htmpirun --cpus 4 --script steps
}

@test "mpirun's mappings and host lists count as it does" {
    three_nodes
    assert_equal "$(nodes_of -n 3)" 012
    assert_equal "$(nodes_of -n 3 --map-by slot)" 000
    assert_equal "$(nodes_of -n 3 --map-by node)" 010
    assert_equal "$(nodes_of --npernode 2)" 0012
    assert_equal "$(nodes_of -n 3 -ppn 2)" 001
    assert_equal "$(nodes_of -n 4 -ppn 1)" 0102
    assert_equal "$(nodes_of --map-by ppr:1:node:PE=3)" 01
    assert_json plan '.[0].ranks | all(.threads == 3)'
    assert_equal "$(nodes_of --host b,localhost:2)" 100
    assert_equal "$(nodes_of --host b -H localhost:2)" 100
    assert_equal "$(nodes_of -n 12 --nooversubscribe)" 000011112222
    run -2 nodes_of_or_fail --cpus 4 -n 13 --nooversubscribe
    [[ $output == *'room for 12 ranks'* ]]
    assert_equal "$(nodes_of --host B.example,b -n 2)" 12
    assert_equal "$(nodes_of --nodes 0,2 --threads-per-rank 2)" 0022
    assert_equal "$(nodes_of --nodes 2 --exact -n 1)" 2
    run -2 nodes_of_or_fail --host c
    [[ $output == *"c is not among the hosts"*"b.example"* ]]
    run -2 nodes_of_or_fail --nodes 3
    [[ $output == *"from 0 to 2, and not a count"* ]]
}

nodes_of_or_fail() {
    plan --contact-file contact "$@"
}

@test "a hostfile gives the same in each form in which people save it, or names its fault" {
    three_nodes
    printf 'b slots=3\nlocalhost slots=1\n' >plain
    printf '\xef\xbb\xbf# hosts\r\n\r\n  b\tslots = 3 max_slots=8 # two slots\r\nme@localhost:1' >windows
    printf 'b\rb\rb\rlocalhost slots=1\r' >repeated
    for file in plain windows repeated <(cat plain); do
        assert_equal "$(nodes_of --hostfile "$file")" 1120
    done
    assert_equal "$(nodes_of -machinefile <(echo b))" 11112222
    iconv -t UTF-16 plain >wide
    echo 'b cores=3' >wrong
    echo 'b,c' >commas
    : >empty
    for case in 'wide: it is in UTF-16' "wrong: line 1 is 'b cores=3'" 'commas: line 1' \
        'empty: it names no host' 'missing: cannot'; do
        run -2 nodes_of_or_fail --hostfile "${case%%:*}"
        [[ $output == "htmpirun: --hostfile $case"* ]]
    done
}

@test "ranks are mapped and bound to sockets and NUMA nodes" {
    plan "${MACHINE[@]}" --map-by ppr:1:numa --bind-to numa
    assert_json plan '.[0].ranks | map(.numa) == [[0], [1], [2], [3]] and all(.cpus | length > 4)'
    plan "${MACHINE[@]}" --map-by ppr:1:socket --bind-to socket
    assert_json plan '.[0].ranks | map(.numa) == [[0, 1], [2, 3]]'
    plan "${MACHINE[@]}" -n 2 --map-by socket:PE=2 --bind-to core
    assert_json plan '.[0].ranks | map(.numa[0] / 2 | floor) == [0, 1] and all(.cpus | length == 2)'
    plan "${MACHINE[@]}" --bind-to none
    cores=$(jq '.ranks | map(select(.pinned | not)) | length' plan)
    plan "${MACHINE[@]}" --use-hwthread-cpus
    assert_json plan '.[0].ranks | length == 2 * $cores' --argjson cores "$cores"
}

@test "in a script, mpirun and mpiexec take a count in every spelling, and for a total only its CPUs" {
    show='sh -c "echo \$HTMPI_SIZE:\$OMP_NUM_THREADS"'
    in_script "mpirun -np 1 $show" "mpiexec -c 1 $show" "mpirun -N 1 $show" "htmpirun -n 1 $show" \
        "OMP_NUM_THREADS=2 mpirun -n 2 --dry-run --json | jq -j '.ranks[].threads'" >out
    assert_equal "$(xargs <out)" '1:1 1:1 1:4 1:4 22'
    assert_equal "$(in_script 'mpirun --allow-run-as-root --oversubscribe true : echo' | wc -l)" 2
}

@test "mpirun's options about variables, output and time are carried out" {
    mkdir sub
    in_script 'A=1 mpirun -n 1 -x A -env B 2 -genv C=3 --mca d 4 -wdir sub --tag-output \
        sh -c "echo \$A\$B\$C\$OMPI_MCA_d \${PWD##*/}"' \
        'mpirun -n 1 --timeout 0 --report-bindings --output-filename logs true' \
        'mpirun -n 1 --timeout 1 sleep 600; echo $?' >out 2>err
    assert_equal "$(xargs <out)" '[1,0]<stdout>:1234 sub 124'
    assert_has err '^RANK '
    [[ -d logs ]]
}

@test "mpirun --version is the real one's, and the real one runs under its full path" {
    real=$(type -P mpirun)
    assert_equal "$(in_script 'mpirun --version')" "$(mpirun --version)"
    assert_equal "$(unset HOME && in_script "timeout 60 $real -n 1 sh -c 'echo real\$HTMPI_RANK'")" real
}

@test "a script's shell runs as it does anywhere else" {
    cat >steps <<'SCRIPT'
trap -p; echo "${BASH_ENV-none}"; set -o | grep functrace
PATH=/usr/bin; echo "$PATH"
SCRIPT
    assert_equal "$(htmpirun --script steps 2>&1 | grep -v SIG)" "$(bash steps | grep -v SIG)"
}

@test "a line that htmpirun does not carry out goes to the real mpirun, with the job's variables" {
    show='sh -c "echo \${HTMPI_RANK-real}\$A"'
    echo 'localhost slots=1 port=22' >hosts
    printf '%s\n' "mpirun -n 1 $show" "mpirun -n 1 --stdin none $show" "mpirun -n 1 --hostfile hosts $show" \
        "mpirun -n 1 --mca plm_rsh_args '-p 2222' $show" "OMPI_MCA_rmaps_base_mapping_policy=node mpirun -n 1 $show" \
        'mpirun --no-such-option true 2>/dev/null || echo refused' \
        'mpirun --label --stdin none true; echo $?' >steps
    htmpirun -x A=a --script steps >out 2>err
    assert_equal "$(xargs <out)" '0a reala reala reala reala refused 2'
    assert_has err '^htmpirun: --stdin cannot be honoured'
    assert_no_leftovers
}

@test "several programs are one world, each with its own count, arguments, variables and folder" {
    mkdir sub
    for launch in mpirun direct; do
        htmpirun --launch "$launch" -n 1 -x WHO=first "$PROGRAMS/program_number" a \
            : -n 2 "$PROGRAMS/program_number" b : -np 1 -x WHO=third "$PROGRAMS/program_number" | sort >out
        diff - out <<'END'
0/4 program 0 sum 6 first a
1/4 program 1 sum 6 - b
2/4 program 1 sum 6 - b
3/4 program 2 sum 6 third -
END
    done
    htmpirun --label -genv A 1 -n 1 --wdir sub printenv A PWD : -n 1 printenv A PWD | sort >out
    assert_equal "$(xargs <out)" "0: $PWD/sub 0: 1 1: $PWD 1: 1"
    assert_equal "$(htmpirun --cpus 4 --mpi none echo a : -n 1 echo b | sort | xargs)" 'a a a b'
    fails_with 3 'rank 1 \(sh\) exited with status 3' -n 1 true : -n 1 sh -c 'exit 3'
    fails_with 127 "cannot find the program 'nothing'" -n 1 true : -n 1 nothing
}

@test "a colon separates only before a count, and never after two dashes or for a script" {
    assert_equal "$(htmpirun -n 1 echo a : b : -n x : -n)" 'a : b : -n x : -n'
    assert_equal "$(htmpirun -n 1 -- echo a : -n 1 b)" 'a : -n 1 b'
    assert_equal "$(htmpirun --script <(echo 'echo "$@"') a : -n 1 b)" 'a : -n 1 b'
    assert_equal "$(htmpirun -n 1 echo a : -x B=1 -n 1 b 2>err)" 'a : -x B=1 -n 1 b'
    assert_has err 'colon goes to the program.*put its -n right after'
    assert_equal "$(htmpirun -n 1 --bind-to none echo a : -n 1 --bind-to none echo a | xargs)" 'a a'
    run -2 htmpirun -n 1 true : -n 1
    [[ $output == *'a colon has no program'* ]]
    run -2 htmpirun -n 1 true : -n 1 --bind-to none true
    [[ $output == 'htmpirun: --bind-to holds for all programs; give it before the first' ]]
    run -2 htmpirun --cpus 2 true : -n 2 true
    [[ $output == *'give each a count with -n'* ]]
}

@test "all options that cannot be met are refused in one message" {
    for command in htmpirun 'mpirun --label'; do
        run -2 in_script "$command --rankfile r -n 2 --map-by dist --xterm 1 --ntasks=2 --lable --bind-to board a"
        assert_equal "${#lines[@]}" 1
        [[ $output == *'6 options'*--rankfile*--xterm*--ntasks*--lable* ]]
        [[ $output == *"--map-by cannot be 'dist'"*"--bind-to cannot be 'board'"* ]]
    done
}

# Each row: options that are refused, and what is true of the plan once the first hint is followed.
@test "each hint for an option of srun works when it is followed" {
    three_nodes
    while IFS=';' read -r options truth; do
        read -ra words <<<"$options"
        run -2 htmpirun "${words[@]}" true
        read -ra hint < <(cut -s -d '`' -f 2 <<<"$output") || [[ $output == *'leave it out'* ]] ||
            fail "$options: $output"
        plan --contact-file contact --topology "${MACHINE[1]}" --cpus 8 "${hint[@]}"
        assert_json plan ".[0].ranks | $truth"
    done <<'ROWS'
--ntasks 5;length == 5
-n5;length == 5
--ntasks-per-node=2;length == 4
--ntasks-per-socket 1;length == 4
--ntasks-per-gpu 2;length == 24
--gpus-per-task=1;length == 12
--cpus-per-task 4;all(.threads == 4)
-c 2;all(.threads == 2)
-c2;all(.threads == 2)
-N 2;map(.node) | unique == [0, 1]
-N1;map(.node) | unique == [0]
-r 2;map(.node) | unique == [2]
-t 0;length == 24
--pty;length == 24
--mpi=pmix;length == 24
-w b;map(.node) == [1]
--exclusive;length == 24
--cpu-bind=none;all(.pinned | not)
--cpu-bind=sockets;all(.numa | length == 2)
--cpu_bind ldoms;all(.cpus | length > 4)
--cpu-bind=cores;all(.pinned)
-m cyclic;length == 24
--distribution=block;length == 24
--mem=4G;length == 24
--gres gpu:1;length == 24
-p debug;length == 24
--export=ALL;length == 24
-K;length == 24
ROWS
}

follow() { # OPTION... -- PROGRAM...
    local all="$*" options hint
    read -ra options <<<"${all%% -- *}"
    read -ra hint < <(htmpirun "${options[@]}" true 2>&1 | cut -s -d '`' -f 2)
    htmpirun "${hint[@]}" "${@:${#options[@]}+2}"
}

@test "each hint about output, folders, failures and time works when it is followed" {
    assert_equal "$(follow -l -- -n 1 echo a)" '0: a'
    assert_equal "$(follow -D / -- -n 1 pwd)" /
    follow --output=log.%j.%2t -- -n 1 echo a
    follow -o all -- -n 1 echo b
    follow --output=all.log -- -n 1 echo c
    assert_equal "$(cat log..0 all all.log | xargs)" 'a b c'
    assert_has <(follow --cpu-bind=verbose -- -n 1 true 2>&1) '^RANK '
    assert_has <(htmpirun --timestamp-output -n 1 echo a) ' 20[0-9][0-9].*<stdout>: ?a$'
    for option in -k --kill-on-bad-exit=0; do
        run -1 follow "$option" -- -n 2 sh -c '[ $HTMPI_RANK = 1 ] && sleep 0.3 && echo survived'
        [[ $output == *survived* ]]
    done
    assert_equal "$(follow --ntasks-per-node=2 -- -n 1 echo a)" a
    run -124 follow -t 0:01 -- sleep 600
    run -2 follow -t 1 -- --time-signal USR1@60 true
    [[ $output == *'before a limit of 60 s'* ]]
    run -138 follow --signal B:USR1@9 -- --time 10 sleep 600
    run -138 follow --signal=USR1 -- --time 61 sleep 600
}
