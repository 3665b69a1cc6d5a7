#!/usr/bin/env bats
# --hostfile outside any job, with a real ssh and an sshd on each host. No HTCondor runs.
# shellcheck disable=SC2016 # the dollars of jq and of the ranks' shells

load helpers

setup_file() {
    local host
    can_have_pool || return 0
    pool_boot ep1 ep2
    as_user ssh-keygen -q -t ed25519 -N '' -f /shared/key
    printf '%s\n' 'IdentityFile /shared/key' 'UserKnownHostsFile /shared/known' >"$SHARED/ssh_config"
    echo "* $(<"$SHARED/key.pub")" >"$SHARED/known"
    for host in ap ep1 ep2; do
        on "$host" sh -ec 'ln -s /opt/ssh/ssh /usr/bin/ssh; cp /shared/ssh_config /etc/ssh/ssh_config
            usermod -p "*" user; mkdir -p /run/sshd /home/user
            /usr/sbin/sshd -f /dev/null -h /shared/key -oAuthorizedKeysFile=/shared/key.pub \
                -oStrictModes=no' 3>&-
    done
}

teardown() {
    [[ -n ${BATS_TEST_COMPLETED:-}${BATS_TEST_SKIPPED:-} ]] || tail -n 20 err
}

launch() { # HOST ARGUMENT...
    pool user "$1" env -C "${FOLDER:-/shared}" OMPI_MCA_mpi_yield_when_idle=1 \
        HTMPI_MPI_PREFIX="$MPI_PREFIX" HTMPI_HOSTFILE=/shared/hosts HTMPI_LAUNCH="${TEST_LAUNCH:-auto}" \
        timeout --foreground --kill-after=5 120 htmpirun "${@:2}" >out 2>err
}

@test "MPI ranks fill the listed hosts, from one of them or from a machine that is not listed" {
    printf '%s\r\n' '# two hosts' 'user@ep2 slots=2' '10.77.0.2:1' >"$SHARED/hosts"
    for how in ompi5:ap ompi4:ep1 mpich:ep2; do
        use_mpi "${how%:*}"
        cp probe "$SHARED"
        launch "${how#*:}" ./probe 'a  b'
        assert_empty err
        assert_json out 'map(.host[:3]) == ["ep2", "ep2", "ep1"] and map(.shared_size) == [2, 2, 1]'
        assert_json out 'all(.cwd == "/shared" and .argv[1] == "a  b" and (.cpus | length) == 1)'
    done
    assert_no_leftovers
}

@test "a script's steps run on the hosts, and a rank's status comes back" {
    printf '%s\n' ep1:1 ep2:1 >"$SHARED/hosts"
    printf '%s\n' 'htmpirun hostname | sort' 'mpirun --host ep2 hostname' \
        'htmpirun sh -c "exit \$((HTMPI_RANK * 7))"' >"$SHARED/script"
    run -7 launch ap --mpi none --script script
    assert_equal "$(xargs <out)" 'ep1.pool.test ep2.pool.test ep2.pool.test'
}

@test "a host that refuses the user, is unknown or lacks the folder is named, and no rank starts" {
    for host in stranger@ep2 ep9; do
        printf '%s\n' ep1 "$host" >"$SHARED/hosts"
        run -125 launch ap touch ran
        assert_has err "node 2 \(${host#*@}\): .* status 255; check that --rsh"
    done
    echo ep1 >"$SHARED/hosts"
    FOLDER=/home/user/$BATS_TEST_NUMBER run -125 launch ap touch /shared/ran
    assert_has err 'ep1.*cannot enter /home/user/.*a folder that all hosts have'
    [[ ! -e $SHARED/ran ]]
    assert_no_leftovers
}
