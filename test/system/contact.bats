#!/usr/bin/env bats
# Contact files outside a job. `rsh` stands in for ssh, and runs its command on this machine.
# shellcheck disable=SC2016 # the dollars of jq and of the ranks' shells

load helpers

setup() {
    system_setup
    mkdir zero one
    printf '#!/bin/sh\necho "$1" >>"%s/called"; shift; exec env -i STARTED_BY_TEST="$STARTED_BY_TEST" sh -c "$*"\n' \
        "$PWD" >rsh
    chmod +x rsh
}

@test "a dry run takes the other hosts to be like this one, and calls none" {
    cat >contact <<'CONTACT'
1 nodeb.example.org 4444 alice /var/lib/condor/execute/dir_2211 1700000100
2 NodeA.example.org 4445 alice /var/lib/condor/execute/dir_9042 1700000100
0 nodea.example.org 4444 alice /var/lib/condor/execute/dir_9041 1700000100
CONTACT
    CONDOR_CONTACT_FILE=contact htmpirun --rsh ./rsh --dry-run --json --cpus 2 >out
    assert_json out '.[0].ranks | map([.rank, .node, .host[:5], .local_rank]) == [[0, 0, "nodea", 0],
        [1, 0, "nodea", 1], [2, 2, "nodea", 0], [3, 2, "nodea", 1], [4, 1, "nodeb", 0], [5, 1, "nodeb", 1]]'
    [[ ! -e called ]]
}

@test "nodes of this host are forked, and with --files off each is in its own directory" {
    printf '%s\n' "0 localhost 22 me $PWD" "1 $(hostname) 22 me $PWD/one" >contact
    MINE=passed htmpirun --contact-file contact --files off --rsh ./rsh --cpus 1 "$PROGRAMS/probe" 'a b' >out
    assert_json out 'map(.cwd) == [$here, $here + "/one"] and
        all(.shared_size == 2 and .env.MINE == "passed" and .argv[1] == "a b")' --arg here "$(pwd -P)"
    [[ ! -e called ]]
    assert_no_leftovers
}

@test "without an MPI, nodes are numbered as torchrun's, in the order of their ranks" {
    printf '%s\n' "0 localhost 22 me $PWD" "1 localhost 22 me $PWD" "2 localhost 22 me $PWD" >contact
    htmpirun --contact-file <(cat contact) --mpi none --ranks-per-node 2 \
        sh -c 'echo $RANK $GROUP_RANK $NODE_RANK $GROUP_WORLD_SIZE' | sort >out
    assert_equal "$(paste -sd, out)" '0 0 0 3,1 0 0 3,2 1 1 3,3 1 1 3,4 2 2 3,5 2 2 3'
}

@test "other hosts are reached by --rsh, node 0's too, which still gets standard input" {
    printf '%s\n' "0 far 22 me $PWD/zero" "1 farther 22 me $PWD/one" >contact
    echo hello | htmpirun --contact-file contact --files off --rsh ./rsh --cpus 1 sh -c 'echo "${PWD##*/} $(cat)"' >out
    assert_equal "$(sort out | xargs) $(sort called | xargs)" 'one zero hello far farther'
    assert_no_leftovers
}

@test "an --rsh that fails, is missing or never answers names the node" {
    printf '%s\n' "0 localhost 22 me $PWD" "1 far 22 me $PWD" >contact
    run -125 htmpirun --contact-file contact --rsh false true
    [[ $output == 'htmpirun: node 1 (far): the command that was to start it exited with status 1'* ]]
    run -125 htmpirun --contact-file contact --rsh no-such-command true
    [[ $output == *'cannot find no-such-command'* ]]
    printf '#!/bin/sh\nexec sleep 600\n' >rsh
    run -125 htmpirun --contact-file contact --rsh ./rsh --start-timeout 1 true
    [[ $output == 'htmpirun: node 1 (far) did not arrive within 1 s'* ]]
    assert_no_leftovers
}

@test "the limit on open files is raised for all slots of a host, or the job is refused" {
    printf "%s localhost 22 me $PWD\n" {0..5} >contact
    for launch in mpirun direct; do
        rm -f up.*
        (ulimit -Sn 128 && htmpirun --launch $launch --contact-file contact --ranks-per-node 10 sh -c \
            'touch up.$HTMPI_RANK; until [ $(ls up.* | wc -l) = 60 ]; do sleep 0.5; done')
    done
    run -125 eval 'ulimit -n 128; htmpirun --launch mpirun --contact-file contact --ranks-per-node 10 true'
    [[ $output == *'the ranks need '[2-3][0-9][0-9]' open files, but only 128 are allowed'* ]]
}

@test "a bad contact file is refused with its name and line, and a variable that names none is ignored" {
    printf '%s\n' '0 a 22 me /' '0 b 22 me /' >contact
    run -2 htmpirun --contact-file contact true
    [[ $output == *contact*2* ]]
    run -2 htmpirun --contact-file missing true
    CONDOR_CONTACT_FILE=missing htmpirun true
}

@test "strangers at the head's sockets neither get in nor hold up the job" {
    printf '%s\n' "0 localhost 22 me $PWD" "1 far 22 me $PWD" >contact
    printf '#!/bin/sh\nuntil [ -e crowded ]; do sleep 0.05; done; shift; exec "$@"\n' >rsh
    "$HTMPIRUN" --contact-file contact --rsh ./rsh --cpus 1 --port-range 20140-20160 --launch mpirun \
        sh -c 'until [ -e again ]; do touch running; sleep 0.05; done; echo ran' >out 2>err 3>&- &
    launcher=$!
    python3 "$TOP/test/support/strangers.py" "$launcher" crowded running again
    wait "$launcher"
    assert_equal "$(cat out err)" $'ran\nran'
}

@test "the secret is in no command line, no environment and no file that others can read" {
    printf '%s\n' "0 localhost 22 me $PWD" "1 far 22 me $PWD" >contact
    mkfifo hold
    htmpirun --contact-file contact --rsh ./rsh --cpus 1 --launch mpirun sh -c '[ $HTMPI_RANK = 0 ] || cat hold' 3>&- &
    exec 4>hold
    key=$(find "$TMPDIR" -name mpirun.key)
    assert_equal "$(stat -c %a "$key" "${key%/*}" | xargs)" '600 700'
    secret=$(od -An -tx1 -N32 "$key" | tr -d ' \n')
    ((${#secret} == 64))
    for pid in $(processes_of_test); do
        cat "/proc/$pid"/{cmdline,environ} 2>/dev/null || true
    done >visible
    od -An -v -tx1 visible | tr -d ' \n' >visible.hex
    assert_has visible.hex "$(printf internal-proxy | od -An -tx1 | tr -d ' \n')"
    assert_lacks visible.hex "$secret"
    assert_lacks visible "$secret"
    exec 4>&-
    wait $!
}
