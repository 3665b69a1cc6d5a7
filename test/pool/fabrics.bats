#!/usr/bin/env bats
# Real UCX and libfabric between two hosts, over TCP. --check is the program, so a job passes only if
# its components and its interface are those of the report.

load helpers

UCX='--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any'

# Besides eth0, each host has the bridge br0, with its link data0 as the one port.
setup_file() {
    local host number=2
    pool_boot ep1 ep2
    can_have_pool || return 0
    pool network data0 10.88.0 ep1 ep2
    for host in ep1 ep2; do
        on "$host" ip -batch - <<IP
address flush dev data0
link add br0 up type bridge
link set data0 master br0
address add 10.88.0.$number/24 dev br0
IP
        number=$((number + 1))
    done
    pool_start
}

check_over() { # INTERFACE OPTION...
    run_job "arguments = --report --check --network $*" "$(nodes_on ep1 ep2)"
    assert_exit 0
    assert_has err.0 "^network: $1$"
    assert_has out.0 "^messages between hosts: .*, over TCP on $1$"
}

@test "UCX under Open MPI crosses a bridge" {
    check_over br0 "$UCX"
    assert_has err.0 '^transport: host buffers through UCX .*TCP between hosts'
    assert_has out.0 '^components: pml ucx$'
}

@test "UCX under MPICH crosses a bridge" {
    use_mpi mpich
    check_over br0
    assert_has err.0 '^transport: host buffers through MPICH over UCX .*TCP between hosts'
}

@test "libfabric keeps to --network and --port-range" {
    local host
    for host in ep1 ep2; do
        on "$host" nft 'add table inet test; add chain inet test in { type filter hook input priority 0; };' \
            'add rule inet test in iifname br0 tcp flags == syn tcp dport != 41000-41050 reject'
        defer on "$host" nft flush ruleset
    done
    check_over br0 --port-range 41000-41050 --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include tcp
    assert_has err.0 '^transport: host buffers through libfabric'
    assert_has out.0 '^components: pml cm; mtl ofi$'
}

@test "Open MPI 5 knows that its ranks are bound" {
    cat >bound.c <<'C'
#include <mpi.h>
#include <mpi-ext.h>
#include <stdio.h>
int opal_hwloc_base_get_topology(void); /* without which 5.0.7 answers nothing */
int main(void)
{
    char told[OMPI_AFFINITY_STRING_MAX], actual[sizeof told], machine[sizeof told];
    MPI_Init(NULL, NULL);
    opal_hwloc_base_get_topology();
    OMPI_Affinity_str(OMPI_AFFINITY_RSRC_STRING_FMT, told, actual, machine);
    puts(told);
    return MPI_Finalize();
}
C
    as_user mpicc -o bound bound.c -lopen-pal
    transfer bound
    run_job 'arguments = bound' "$(nodes_on ep1 ep2)"
    assert_exit 0
    assert_equal "$(grep -c '^socket [0-9]*.core [0-9]' out.0)" 2
}

@test "without an MPI, NCCL is given the interface by its whole name" {
    run_job 'arguments = --mpi none --network br0 /usr/bin/printenv NCCL_SOCKET_IFNAME' \
        "$(nodes_on ep1 ep2)"
    assert_exit 0
    assert_equal "$(<out.0)" $'=br0\n=br0'
}
