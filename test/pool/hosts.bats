#!/usr/bin/env bats
# Hosts that are set up in unusual ways.
# shellcheck disable=SC2016 # HTCondor's and the scripts' dollars

load helpers
load running

setup_file() {
    pool_boot ep1 ep2 w.a.example w.b.example
    can_have_pool || return 0
    pool_config ep2 'EXECUTE = /var/lib/condor/with space'
    on ep2 install -d -o condor '/var/lib/condor/with space'
    pool_start
}

# One job tries both versions, since the programs are built with their library's path in them.
run_under_both() { # PROGRAM ARGUMENTS LINE...
    local mpi
    for mpi in ompi4 ompi5; do
        use_mpi "$mpi"
        program "$1"
        cp "$1" "$1.$mpi"
        transfer "$1.$mpi"
        echo "htmpirun --mpi-prefix $MPI_PREFIX $REPORT $1.$mpi $2 || exit" >>steps.sh
    done
    transfer steps.sh
    run_job 'arguments = --script steps.sh' "${@:3}"
    assert_exit 0
}

@test "slots of different users run, by a slower path and with a note" {
    for user in 1 2 3 4 5 6 7 8; do
        on ep1 useradd "slot$user"
        pool_config ep1 "SLOT1_${user}_USER = slot$user"
    done
    pool_config execute 'STARTER_ALLOW_RUNAS_OWNER = false'
    REPORT=--report run_under_both exchange no-window "$(nodes_on ep1 ep1 ep2)"
    assert_ranks 'length == 2 and all(.size == 3 and .shared_files == 0)'
    assert_equal "$(grep -c 'note: .*differ in user.*over the network' err.0)" 2
}

@test "slots in PID namespaces of their own run" {
    pool_config execute 'USE_PID_NAMESPACES = true'
    REPORT=--report run_under_both exchange no-window "$(nodes_on ep1 ep1 ep2)"
    assert_ranks 'length == 2 and all(.size == 3)'
    assert_no_leftovers
}

@test "slots that share /tmp and /dev/shm run, and leave nothing there" {
    pool_config execute 'MOUNT_UNDER_SCRATCH =' 'MOUNT_PRIVATE_DEV_SHM = false'
    run_under_both exchange '' "$(nodes_on ep1 ep1 ep2)"
    assert_ranks 'length == 2 and all(.window_size == 2 and .shared_files > 0)'
    assert_no_leftovers
    prints_nothing on ep1 find /tmp -ignore_readdir_race -user user
}

@test "a sandbox may have a space in its path" {
    run_under_both exchange '' "$(nodes_on ep2 ep2 ep1)"
    assert_ranks 'length == 2 and all(.window_size == 2)'
}

@test "the owner's login shell makes no difference" {
    defer on ep1 usermod --shell /bin/bash user
    for shell in /bin/sh /usr/bin/tcsh /usr/sbin/nologin; do
        on ep1 usermod --shell "$shell" user
        rm -f steps.sh
        run_under_both probe '' "$(nodes_on ep1 ep2)"
        assert_ranks 'length == 4'
    done
}

@test "hosts whose names share a first label stay two hosts" {
    run_under_both probe '' 'request_cpus = 2' "$(nodes_on w.a.example w.b.example)"
    assert_ranks 'map(.host[2:3]) == ["a", "a", "b", "b", "a", "a", "b", "b"] and all(.shared_size == 2)'
}

@test "a host needs no HTCondor tool and no configuration" {
    on ep1 sh -c 'mkdir /hidden && mv /usr/bin/condor_config_val /usr/libexec/condor/condor_chirp /hidden'
    defer on ep1 sh -c 'mv /hidden/condor_config_val /usr/bin; mv /hidden/* /usr/libexec/condor; rmdir /hidden'
    run_job 'arguments = probe' 'environment = "CONDOR_CONFIG=/nowhere"' "$(nodes_on ep1 ep2)"
    assert_exit 0
    assert_ranks 'length == 2'
    assert_empty err.0
}

# As with sshd.sh, every node runs an sshd and adds a line to a contact file, and node 0 alone
# launches. That script itself wants DSA keys, which OpenSSH no longer has.
write_sshd_wrapper() {
    rm -rf "$SHARED"/{contact,key*,over}
    as_user ssh-keygen -q -t ed25519 -N '' -f /shared/key
    install /dev/stdin wrapper <<'WRAPPER'
#!/bin/bash
port=$((4444 + _CONDOR_PROCNO))
/usr/sbin/sshd -D -f /dev/null -p $port -h /shared/key -oAuthorizedKeysFile=/shared/key.pub \
    -oStrictModes=no -oPidFile=none &
until (: >/dev/tcp/127.0.0.1/$port) 2>/dev/null; do sleep 0.05; done
echo "$_CONDOR_PROCNO $(hostname) $port user $PWD 1700000100" >>/shared/contact
if ((_CONDOR_PROCNO > 0)); then
    until [[ -e /shared/over ]]; do sleep 0.05; done
    exit
fi
trap 'touch /shared/over' EXIT
until (($(wc -l </shared/contact) == _CONDOR_NPROCS)); do sleep 0.05; done
mkdir -p tmp
for ((node = 0; node < _CONDOR_NPROCS; node++)); do install -m 600 /shared/key tmp/$node.key; done
export CONDOR_CONTACT_FILE=$PWD/contact FROM_WRAPPER='a b'
cp /shared/contact .
./htmpirun --dry-run --json >plan.json && ./htmpirun probe 'x  y'
WRAPPER
}

@test "started once with a contact file, it reaches the other slots through condor_ssh" {
    allow_ssh
    write_sshd_wrapper
    cp "$HTMPIRUN" htmpirun
    transfer htmpirun
    for mpi in ompi4 ompi5; do
        use_mpi "$mpi"
        rm -f "$SHARED"/{contact,over}
        run_job 'executable = wrapper' 'transfer_executable = true' 'request_cpus = 2' \
            "$(nodes_on ep1 w.a.example ep1)"
        assert_exit 0
        assert_json plan.json '.[0].ranks | map(.node) == [0, 0, 2, 2, 1, 1]'
        assert_ranks 'map(.shared_size) == [4, 4, 4, 4, 2, 2]'
        assert_ranks 'all(.cwd == .env._CONDOR_SCRATCH_DIR and .env._CONDOR_PROCNO == .env.HTMPI_NODE
            and .env.FROM_WRAPPER == "a b" and .argv[1] == "x  y" and .env.OMP_NUM_THREADS == "1")'
        assert_ranks '.[2:] | all(.ancestors | any(.name | startswith("sshd")))'
    done
}

@test "the sandbox holds nothing of the launcher's, and a script may tidy it up between steps" {
    program exchange
    install exchange "$SHARED"
    cat >steps.sh <<'SCRIPT'
set -e
for deed in true 'find . -type d -empty -delete' 'rm -rf [!_]* .[a-z]*' 'chmod a-w .'; do
    for node in 2 1 0; do
        htmpirun --mpi none --nodes $node sh -c "$deed"
    done
    for launch in mpirun direct; do
        htmpirun --launch $launch /shared/exchange
    done
    htmpirun --mpi none sh -c 'touch "$HOME/x"; find . -name "*htmpirun*"' >&2
done
htmpirun --mpi none chmod u+w .
SCRIPT
    transfer steps.sh
    run_job 'arguments = --script steps.sh' "$(nodes_on ep1 ep1 ep2)"
    assert_exit 0
    assert_empty err.0
    assert_ranks 'length == 8 and all(.window_size == 2 and .shared_files > 0)'
}

@test "where TMPDIR would be the sandbox, its replacement outlasts a script's tidying" {
    pool_config execute 'MOUNT_UNDER_SCRATCH ='
    cat >steps.sh <<'SCRIPT'
set -e
find . -type d -empty -delete
mktemp
rm -rf .htmpirun-*.*
htmpirun --mpi none mktemp
SCRIPT
    transfer steps.sh
    run_job 'arguments = --script steps.sh' "$(nodes_on ep1 ep1)"
    assert_exit 0
    assert_equal "$(grep -c '/dir_[0-9]*/\.htmpirun-' out.0)" 3
}

# A user namespace shuts /proc/PID/root to the other slot.
@test "slots that cannot reach each other's /dev/shm share memory through a sandbox" {
    program exchange
    printf '%s\n' '#!/bin/sh' 'exec unshare --map-current-user htmpirun "$@"' >wrapper
    chmod +x wrapper
    run_job 'executable = wrapper' 'transfer_executable = true' \
        'arguments = --mca smsc ^cma exchange' "$(nodes_on ep1 ep1)"
    assert_exit 0
    assert_ranks '.[0] | .window_size == 2 and .shared_files > 0'
}
