#!/usr/bin/env bats
# Hosts with several networks, and networks that fail.
# shellcheck disable=SC2016 # HTCondor's and the scripts' dollars

load helpers
load running

# Both hosts have eth0 and data0, which work, and br-test and docker0, which lead nowhere.
setup_file() {
    pool_boot ep1 ep2
    can_have_pool || return 0
    pool network data0 10.88.0 ep1 ep2
    for host in ep1 ep2; do
        on "$host" ip -batch - <<'IP'
link add br-test up type bridge
address add 10.1.0.1/16 dev br-test
link add docker0 up type bridge
address add 172.17.0.1/16 dev docker0
IP
    done
    pool_start
}

drop() { # HOST RULE...
    on "$1" nft "add table inet test; add chain inet test in { type filter hook input priority 0; };" \
        "add rule inet test in ${*:2} drop"
    defer on "$1" nft flush ruleset
}

# Lists the connections of ep2 while the ranks wait.
connections_of_job() { # OPTIONS LINE...
    start_waiting_job wait "$1" "${@:2}" "$(nodes_on ep1 ep2)"
    on ep2 ss -Htnp state established | grep -v 'condor_\|127.0.0.1' >connections
    assert_has connections misbehave
    signal_on ep1 TERM htmpirun
    wait_job
}

@test "a network that swallows packets is passed over, as are bridges, under Open MPI 5" {
    drop ep1 iifname data0
    connections_of_job ''
    assert_lacks connections '10\.88\.|10\.1\.|172\.17\.'
}

@test "--network and --port-range hold for launcher, daemons and ranks under Open MPI 4.1" {
    use_mpi ompi4
    drop ep1 'iifname data0 tcp flags == syn tcp dport != 41000-41050'
    drop ep2 'iifname data0 tcp flags == syn tcp dport != 41000-41050'
    connections_of_job '--network 10.88.0.0/24 --port-range 41000-41050'
    assert_lacks connections '10\.77\.'
}

@test "--network and --port-range hold under Open MPI 5" {
    drop ep1 'iifname data0 tcp flags == syn tcp dport != 41000-41050'
    drop ep2 'iifname data0 tcp flags == syn tcp dport != 41000-41050'
    connections_of_job '--network data0 --port-range 41000-41050'
    assert_lacks connections '10\.77\.'
}

@test "HTCondor's list of interfaces to avoid is honoured" {
    use_mpi ompi4
    pool_config all 'OPENMPI_EXCLUDE_NETWORK_INTERFACES = docker0,data0'
    connections_of_job ''
    assert_lacks connections '10\.88\.'
}

@test "the user's own choice of network and of MPI is left alone" {
    use_mpi ompi4
    use_mpi ompi5
    pool_config all 'OPENMPI_INSTALL_PATH = /opt/ompi4'
    run_job 'arguments = --network data0 probe' \
        'environment = "OMPI_MCA_btl_tcp_if_include=10.77.0.0/24 OMPI_MCA_oob_tcp_if_include=eth0 OPENMPI_INSTALL_PATH=/usr"' \
        "$(nodes_on ep1 ep2)"
    assert_exit 0
    assert_ranks 'all(.env | .OMPI_MCA_btl_tcp_if_include == "10.77.0.0/24" and
        .OMPI_MCA_btl_tcp_if_exclude == null and .PRTE_MCA_prte_if_include != "data0" and
        has("PRTE_MCA_plm_ssh_agent"))'
}

@test "a node that cannot reach the head ends the job, and says what it tried" {
    drop ep1 'iifname data0'
    run_job 'arguments = --network data0 --peer-timeout 2 probe' "$(nodes_on ep1 ep2)"
    assert_exit 125
    assert_has err.0 '^htmpirun: node 1 .*cannot reach node 0 .*10.88.0.2: no answer.*--network'
}

@test "a pause of the network is survived, and a host that is gone is noticed" {
    start_waiting_job wait '--network data0 --peer-timeout 8 --grace 1' "$WAIT_FOR_ALL" \
        "$(nodes_on ep1 ep2)"
    drop ep1 iifname data0
    signal_on ep1 USR1 htmpirun
    sleep 3
    on ep1 nft flush ruleset
    wait_for has_printed 'got signal 10' 2
    drop ep1 iifname data0
    wait_job
    assert_exit 125
    assert_has err.0 '^htmpirun: node 1 \(ep2.pool.test\): lost this node: (Connection timed out|it has been silent)'
    assert_no_leftovers
}
