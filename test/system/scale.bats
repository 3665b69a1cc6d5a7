#!/usr/bin/env bats
# Many steps, ranks, hosts or variables. How long they take is in test/bench/scale.bats.
# shellcheck disable=SC2016 # the dollars of the ranks' shells

load helpers

@test "300 steps in the background all run, under the usual limit on open files" {
    echo 'for i in $(seq 300); do htmpirun echo $i & done; wait' >steps
    (ulimit -Sn 1024 && PATIENCE=200 htmpirun --mpi none -n 1 --script steps) >out
    cmp <(sort -n out) <(seq 300)
}

@test "ranks that end one by one cost a few calls each" {
    need "strace cannot trace here" strace -o /dev/null true
    ASAN_OPTIONS=detect_leaks=0 timeout 200 strace -o calls -e trace=wait4,waitid,openat "$HTMPIRUN" \
        --mpi none --no-pty -n 400 sh -c 'sleep $((HTMPI_RANK / 100)).$((HTMPI_RANK / 10 % 10))$((HTMPI_RANK % 10))
            echo ended' >out
    assert_equal "$(grep -c ended out)" 400
    (($(grep -c '^wait' calls) < 400 * 4 && $(grep -c '^openat(.*"/proc/' calls) < 400 * 20)) ||
        fail "$(cut -d'(' -f1 calls | sort | uniq -c | sort -rn | head -n 3)"
}

@test "a dry run plans 40,000 hosts" {
    seq 0 39999 | awk '{print $1, "host" $1, 22, "me", "/"}' >contact
    PATIENCE=200 htmpirun --contact-file contact --cpus 1 --dry-run --rankfile-out rankfile >out
    assert_has out '^40000 ranks in 40000 nodes on 40000 hosts'
    assert_has rankfile '^rank 39999=host39999 '
}

@test "20,000 variables reach a step's ranks" {
    echo 'export $(seq -f MANY_%.0f=x 20000); htmpirun env' >steps
    htmpirun --mpi none -n 1 --script steps >out
    assert_equal "$(grep -c '^MANY_' out)" 20000
}
