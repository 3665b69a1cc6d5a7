#!/usr/bin/env bats
# Runs on this machine alone.
# shellcheck disable=SC2016 # the dollars of jq and of the ranks' shells

load helpers

@test "a plain run gives a pinned rank to each core and prints nothing of its own" {
    htmpirun "$PROGRAMS/probe" >out 2>err
    assert_empty err
    assert_json out 'length == $cores and (map(.cpus) | unique | length) == $cores' \
        --argjson cores "$(hwloc-calc --restrict "$(hwloc-bind --get)" --number-of core all)"
    assert_json out 'all(.env.HTMPI_RANK == (.rank | tostring) and .env.HTMPI_SIZE == (.size | tostring)
        and .env.HTMPI_LOCAL_RANK == .env.HTMPI_RANK and .env.HTMPI_NODE == "0")'
    assert_no_leftovers
}

@test "mpirun is run on a rankfile that agrees with the ranks' masks" {
    mkdir -p spy/bin
    prefix=$(dirname "$(dirname "$(type -P mpirun)")")
    ln -s "$prefix"/{include,lib,share} spy/
    ln -s "$prefix"/bin/{[op]rted,ompi_info} spy/bin/
    cat >spy/bin/mpirun <<SPY
#!/bin/bash
for word; do [[ \$word != */rankfile ]] || cp "\${word#rankfile:file=}" '$PWD/rankfile'; done
exec '$prefix/bin/mpirun' "\$@"
SPY
    chmod +x spy/bin/mpirun
    htmpirun --mpi-prefix "$PWD/spy" --launch mpirun -n 2 --cpus 2 "$PROGRAMS/probe" >out
    assert_equal "$(cut -d= -f1 rankfile | xargs)" 'rank 0 rank 1'
    ! grep -q slot= rankfile ||
        assert_equal "$(cut -d= -f3 rankfile)" "$(jq -r .env.HTMPI_RANK_CPUS out)"
}

@test "it runs with no HOME, no PATH and no standard input" {
    env -i "STARTED_BY_TEST=$STARTED_BY_TEST" timeout 60 "$HTMPIRUN" -n 2 "$PROGRAMS/probe" >out <&-
    assert_json out 'length == 2'
}

@test "arguments reach the program byte for byte, options included" {
    words=('a  b' '' '$(touch x);*' $'new\nline' $'\xff' : -n --)
    htmpirun -n 1 printf '[%s]' "${words[@]}" >out
    cmp out <(printf '[%s]' "${words[@]}")
}

@test "quotes and dollars in --mca and -x reach the ranks and no shell" {
    value='a"b $(touch x) `touch x`'
    INHERITED=yes htmpirun -n 1 --mca made_up "$value" -x "GIVEN=$value" -x INHERITED "$PROGRAMS/probe" >out
    assert_json out '.[0].env | .OMPI_MCA_made_up == $v and .GIVEN == $v and .INHERITED == "yes"' \
        --arg v "$value"
    [[ ! -e x ]]
}

@test "-x of a variable that is not set gets a warning" {
    htmpirun -n 1 -x NOT_SET true 2>err
    assert_has err '^htmpirun: -x NOT_SET passes nothing'
}

@test "--mpirun-arg reaches mpirun" {
    htmpirun -n 1 --mpirun-arg --report-pid --mpirun-arg "$PWD/pid" true
    assert_has pid '^[0-9]+$'
}

@test "an option that mpirun rejects ends the run with its message" {
    run -125 htmpirun --mpirun-arg --no-such-thing true
    assert_has <(echo "$output") 'no-such-thing'
    assert_has <(echo "$output") '^htmpirun: node 0 .*mpirun exited .* before it had started all ranks'
    assert_no_leftovers
}

@test "--wdir moves the ranks, and the program is still found where it was named" {
    mkdir 'case 1'
    cp "$PROGRAMS/probe" .
    htmpirun -n 2 --wdir 'case 1' ./probe >out
    assert_json out 'all(.cwd == $here + "/case 1" and .env.PWD == .cwd)' --arg here "$(pwd -P)"
    run -125 htmpirun --wdir nowhere ./probe
    [[ $output == *'cannot enter'*/nowhere* ]]
}

@test "temporary files may have spaces in their path" {
    mkdir "$TMPDIR/a b"
    TMPDIR="$TMPDIR/a b" htmpirun -n 2 "$PROGRAMS/exchange" >out
    assert_json out '.[0].window_size == 2'
}

@test "a full /tmp or /dev/shm is passed over" {
    unshare --mount true 2>/dev/null || skip "mounting takes root"
    for full in "$TMPDIR" /dev/shm; do
        unshare --mount sh -ec 'mount -t tmpfs -o size=4k full "$0"; head -c 4096 /dev/zero >"$0/all"
            exec "$@"' "$full" timeout 60 "$HTMPIRUN" -n 2 "$PROGRAMS/exchange" >out 2>err
        assert_json out '.[0].window_size == 2'
        assert_empty err
    done
}

@test "standard input reaches rank 0 alone" {
    seq 100000 | htmpirun -n 2 sh -c 'echo "$HTMPI_RANK $(wc -l)"' | sort >out
    assert_equal "$(cat out)" $'0 100000\n1 0'
}

@test "--mpi none needs no MPI and sets what torchrun sets" {
    htmpirun --mpi none --mpi-prefix /nowhere --cpus 4 --gpus 0,1 \
        --ranks-per-gpu 1 --bind none --port-range 20100-20120 "$PROGRAMS/probe" >out
    assert_json out 'sort_by(.rank) | map(.env | [.RANK, .WORLD_SIZE, .LOCAL_RANK, .LOCAL_WORLD_SIZE])
        == [["0", "2", "0", "2"], ["1", "2", "1", "2"]]'
    assert_json out 'all(.env | .MASTER_ADDR == "127.0.0.1" and (.MASTER_PORT | test("^201")) and
        (.CUDA_VISIBLE_DEVICES | split(",") | length) == 2 and .OMPI_COMM_WORLD_RANK == null)'
    assert_json out 'all(.env | [.GROUP_RANK, .NODE_RANK, .GROUP_WORLD_SIZE, .ROLE_RANK, .ROLE_WORLD_SIZE,
        .ROLE_NAME, .TORCHELASTIC_RESTART_COUNT, .TORCHELASTIC_MAX_RESTARTS, .TORCHELASTIC_USE_AGENT_STORE]
        == ["0", "0", "1", .RANK, "2", "default", "0", "0", "False"])'
    assert_json out 'map(.env.TORCHELASTIC_RUN_ID | strings) | length == 2 and .[0] == .[1]'
}

@test "LOCAL_RANK names a GPU even where ranks outnumber them" {
    htmpirun --mpi none --cpus 3 --gpus 0,1 "$PROGRAMS/probe" >out 2>err
    assert_json out 'sort_by(.rank) | map(.env.LOCAL_RANK) == ["0", "1", "0"]'
    assert_has err 'ranks outnumber GPUs.*--ranks-per-gpu 1'
}

@test "two runs at once get different master ports from one range, unless -x names one" {
    mkfifo hold
    htmpirun --mpi none -n 1 --port-range 20130-20131 sh -c 'echo $MASTER_PORT; cat hold' >first 3>&- &
    wait_for test -s first
    htmpirun --mpi none -n 1 --port-range 20130-20131 sh -c 'echo $MASTER_PORT' >second
    assert_equal "$(htmpirun --mpi none -n 1 -x MASTER_PORT=1234 printenv MASTER_PORT)" 1234
    : >hold
    wait $!
    assert_equal "$(sort first second | xargs)" '20130 20131'
}
