#!/usr/bin/env bats
# --hostfile and --host outside a job, and Grid Engine's variables. The stand-ins for ssh and qrsh
# note their arguments, and run the command on this machine.
# shellcheck disable=SC2016 # the dollars of jq and of the ranks' shells
# shellcheck disable=SC2030,SC2031 # each test exports its own variables

load helpers
load ../support/gpu_driver

setup() {
    system_setup
    printf '%s\n' '#!/bin/bash' "echo \"\${*:1:\$#-2}\" >>'$PWD/called'" \
        'cd /; exec env -i STARTED_BY_TEST="$STARTED_BY_TEST" sh -c "${*: -2}"' >rsh
    chmod +x rsh
    ln -s "$PWD/rsh" ../bin/qrsh
}

hosts_of() {
    htmpirun --dry-run --json --cpus 4 "$@" | jq -r '[.ranks[].host] | join(" ")'
}

# Prints each rank's node, in the order of the ranks.
nodes_of() {
    htmpirun --mpi none "$@" sh -c 'echo $HTMPI_RANK $HTMPI_NODE' | sort | cut -d' ' -f2 | xargs
}

@test "a dry run fills the listed hosts' slots in order, and calls none" {
    printf '\xef\xbb\xbf# ours\r\nme@b slots=2 max-slots=3\r\nlocalhost:1 // here\r\n\r\nc\r\nme@C # again' >hosts
    assert_equal "$(hosts_of --rsh ./rsh --hostfile hosts)" "b b $(hostname) c c"
    assert_equal "$(hosts_of --hostfile hosts -n 3)" "b b $(hostname)"
    assert_equal "$(hosts_of --host a:2,b,a.example)" 'a a a b'
    assert_equal "$(hosts_of --hostfile <(echo a))" 'a a a a'
    assert_equal "$(hosts_of --host a,b --ranks-per-host 2)" 'a a b b'
    assert_equal "$(hosts_of --host a:2,b --nodes 2)" b
    [[ ! -e called ]]
    run -2 htmpirun --dry-run --hostfile hosts -n 10
    [[ $output == *'b would run more ranks than its max-slots=3'* ]]
    run -2 htmpirun --dry-run --host a,b --nodes 0
    [[ $output == *'not in the list of hosts'* ]]
    for line in -oProxyCommand -l@a 'a slots=3 max-slots=2'; do
        run -2 htmpirun --dry-run --hostfile <(echo "$line")
        [[ $output == *"line 1 is '$line'"* ]]
    done
}

@test "each other host is called once, and its ranks get the directory, variables and input" {
    printf '%s\n' me@far farther:1 far >hosts
    echo hello | MINE=passed htmpirun --hostfile hosts --rsh ./rsh --mpi none \
        sh -c 'echo $HTMPI_RANK $MINE $(pwd -P) $(cat)' | sort >out
    assert_equal "$(xargs <out)" "0 passed $(pwd -P) hello 1 passed $(pwd -P) 2 passed $(pwd -P)"
    assert_equal "$(sort called | xargs)" 'farther me@far'
    assert_no_leftovers
}

@test "ssh is the default, asks nothing, and is not needed for this machine" {
    assert_equal "$(nodes_of --host "localhost:2,$(hostname),127.0.0.1")" '0 0 0 0'
    ln -sf "$PWD/rsh" ../bin/ssh
    assert_equal "$(nodes_of --host me@far)" 1
    assert_equal "$(<called)" '-o BatchMode=yes -o ConnectTimeout=10 -l me -- far'
}

@test "a host that cannot be reached ends the run, and is named" {
    run -125 htmpirun --host localhost,far touch ran
    [[ $output == 'htmpirun: node 1 (far): the command that was to start it exited with status 1'* ]]
    [[ ! -e ran ]]
    assert_no_leftovers
}

@test "in an HTCondor job, neither a host list nor an inherited PE_HOSTFILE adds a host" {
    echo 'Cpus = 1' >ad
    printf '%s\n' "$(hostname) 2" 'far 2' >pe
    export _CONDOR_MACHINE_AD=$PWD/ad PE_HOSTFILE=$PWD/pe NHOSTS=2
    assert_equal "$(nodes_of)" 0
    run -2 htmpirun --rsh ./rsh --host far true
    [[ $output == *'far is not among the hosts'* && ! -e called ]]
}

@test "under Grid Engine a host's slots add up to a node, which qrsh starts" {
    printf '%s a.q@x UNDEFINED\n' 'by-another-name 1' 'far 1' 'far 2' >pe
    export PE_HOSTFILE=$PWD/pe
    assert_equal "$(nodes_of)" '0 1 1 1'
    assert_equal "$(<called)" '-inherit far'
    rm called
    assert_equal "$(HTMPI_RANK=0 nodes_of --cpus 1)" 0
    assert_equal "$(PE_HOSTFILE=gone nodes_of --cpus 1)" 0
    [[ ! -e called ]]
    assert_no_leftovers
}

@test "a PE_HOSTFILE that is damaged, or is missing from a job of several hosts, is refused" {
    printf '%s\n' 'a 1' 'b many' >wrong
    : >empty
    for case in "wrong: 'b many' is not" 'empty: it names no host' 'gone: cannot'; do
        PE_HOSTFILE=${case%%:*} NHOSTS=2 run -125 htmpirun true
        [[ $output == "htmpirun: PE_HOSTFILE $case"* ]]
    done
}

@test "under Grid Engine a launcher removes the shared memory of one that was killed with its janitor" {
    echo "$(hostname) 1" >pe
    export PE_HOSTFILE=$PWD/pe
    mkfifo hold
    htmpirun --mpi none sh -c 'echo $PPID ${HTMPI_INTERNAL_FAMILY%.*} >first; cat hold' 3>&- &
    exec 4>hold
    read -r launcher folder <first
    htmpirun --mpi none true 4>&-
    [[ -d /dev/shm/$folder ]]
    kill -KILL "$(pgrep --parent "$launcher" htmpi-janitor)" "$launcher"
    exec 4>&-
    wait $! || true
    [[ -d /dev/shm/$folder ]]
    htmpirun --mpi none true
    [[ ! -e /dev/shm/$folder ]]
}

gpus_of() {
    htmpirun --mpi none "$@" sh -c 'echo $CUDA_VISIBLE_DEVICES/$LOCAL_RANK' | sort | xargs
}

@test "Grid Engine jobs take a GPU for each rank, and share one only when none is free" {
    use_driver libnvidia-ml.so.1 libcuda.so.1
    echo "$(hostname) 2" >pe
    export PE_HOSTFILE=$PWD/pe CUDA_VISIBLE_DEVICES=0,1,2
    mkfifo hold
    htmpirun --mpi none -n 1 sh -c 'echo $CUDA_VISIBLE_DEVICES >first; cat hold' 3>&- &
    exec 4>hold
    assert_equal "$(<first)" 0
    assert_equal "$(gpus_of --gpu-visibility own)" '1/0 2/1'
    assert_equal "$(gpus_of --ranks-per-gpu 1)" '1,2/0 1,2/1'
    assert_equal "$(gpus_of --ranks-per-gpu 2)" '1/0 1/0'
    assert_equal "$(gpus_of --exact -n 1)" 1/0
    assert_equal "$(gpus_of -n 1 --gpus 0,2)" 0,2/0
    CUDA_VISIBLE_DEVICES=0,2 htmpirun --dry-run >plan
    assert_has plan 'shares 1 GPU with another'
    htmpirun --dry-run --json >plan
    assert_json plan '[.[0].ranks[].gpus[].id] == ["1", "2"]'
    exec 4>&-
    wait $!
    assert_equal "$(gpus_of -n 1)" 0/0
}
