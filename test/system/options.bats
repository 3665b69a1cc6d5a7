#!/usr/bin/env bats
# The command line, the variables and the manual page.
# shellcheck disable=SC2016 # the dollars of jq

load helpers

planned_ranks() {
    htmpirun --dry-run --json --cpus 8 "$@" | jq '.ranks | length'
}

refused() { # PATTERN ARGUMENT...
    run -2 htmpirun "${@:2}"
    assert_has <(echo "$output") "^htmpirun: .*$1"
}

@test "an option may be written in each of the usual ways" {
    for way in '-n 3' '-np 3' '--np 3' '-n=3' '--ranks-per-node 3' '--ranks-per-node=3'; do
        read -ra words <<<"$way"
        assert_equal "$(planned_ranks "${words[@]}")" 3
    done
}

@test "the command line wins over a variable, also where they count ranks differently" {
    assert_equal "$(HTMPI_RANKS_PER_NODE=2 planned_ranks)" 2
    assert_equal "$(HTMPI_NP=5 planned_ranks)" 5
    assert_equal "$(HTMPI_RANKS_PER_NODE=2 planned_ranks --ranks-per-node 4)" 4
    assert_equal "$(HTMPI_RANKS_PER_NODE=2 planned_ranks -n 3)" 3
    assert_equal "$(HTMPI_RANKS_PER_NODE='' planned_ranks)" 8
}

@test "the variable of a repeatable option holds several, each of which the command line may replace" {
    HTMPI_MCA='one 1 two 2' HTMPI_X='A=a B=b' htmpirun -n 1 --mca two 3 -x B=c "$PROGRAMS/probe" >out
    assert_json out '.[0].env | [.OMPI_MCA_one, .OMPI_MCA_two, .A, .B] == ["1", "3", "a", "c"]'
}

@test "a mistyped option gets a suggestion" {
    refused 'did you mean --ranks-per-gpu\?' --rank-per-gpu 1 true
    refused 'did you mean --dry-run\?' --dry_run
}

@test "a variable that is no option's fails no job, and one that is nearly an option's gets one warning" {
    HTMPI_ROOT=/opt/x HTMPI_HOME=/opt/x HTMPI_VERSION=1.0 HTMPI_DIR=/opt/x htmpirun -n 1 true 2>err
    assert_empty err
    printf '%s\n' 'htmpirun true' 'htmpirun true' 'HTMPI_bind=none htmpirun true' >steps
    HTMPI_THREADS_PER_RNAK=2 htmpirun --script steps 2>err
    assert_equal "$(sed 's/.*did you mean //' err | xargs)" 'HTMPI_THREADS_PER_RANK? HTMPI_BIND?'
}

@test "control characters in a message are escaped" {
    HTMPI_BIND=$'none\r' refused "cannot be 'none\\\\r'" true
    run -127 htmpirun $'a\e[2J\nb'
    [[ $output == *"'a\\x1b[2J\\nb'"* ]]
}

@test "a bad value is refused with what would be good" {
    refused "-n cannot be 'four'; give a whole number from 1 to" -n four true
    refused "-n cannot be '0'" -n 0 true
    refused "-n cannot be '99999999999'" -n 99999999999 true
    refused 'give auto\|cores\|none' --bind core true
    refused 'give A-B' --port-range 9-1 true
    for network in 10.0.0.0/99 10.0.0/8 10.0.0.256 eth0,fd00::/129 ','; do
        refused "--network cannot be '$network'; give an interface's name" --network "$network" true
    done
    refused 'give a file.s name, with %r' --rank-output out.%j true
    refused 'give a file.s name, with %r' --rank-output out.% true
    refused 'give TAG=VARIABLE' --resource fpga true
    refused 'give --mca KEY VALUE' --mca btl
    refused "--cpu-list cannot be '9999'" --cpu-list 9999 true
    HTMPI_REPORT=perhaps refused "HTMPI_REPORT cannot be 'perhaps'; give 1 or 0" true
}

@test "a call without a program is refused" {
    refused 'no program was given'
    refused 'no program was given' -n 2 --
    refused '--check runs a program of its own' --check a.out
}

@test "options end at the program or at two dashes" {
    printf '#!/bin/sh\necho "$@"\n' >./-n
    chmod +x ./-n
    assert_equal "$(htmpirun -n 1 -- -n --help)" --help
}

@test "the help fits on about a screen, whatever the variables say" {
    HTMPI_BIND=wrong htmpirun --help >help
    (($(wc -l <help) <= 32 && $(wc -L <help) <= 80))
    assert_has <(htmpirun --version) '^htmpirun [0-9]+\.[0-9]+\.[0-9]+$'
}

@test "the manual page describes every option of the help, with its arguments, and no other" {
    htmpirun --help | sed -E '1,4d; $d; s/^(  -[^ ]+( [^ ]+)*)  +[a-zA-Z].*/\1/' | sed 's/  */ /g; s/ -/\n-/g' |
        grep '^-' | sort >help
    sed -n '/^\.SH OPTIONS/,/^\.SH "/{/^\.TP/{n;p}}' "$TOP/docs/htmpirun.1" |
        sed -E 's/^\.B[IR]? //; s/\\-/-/g; s/"//g; s/ ?, .*//; s/  +/ /g' | sort >manual
    (($(wc -l <help) > 30))
    diff help manual
}

@test "the manual page's example commands run, alone and as a script" {
    cp "$EXAMPLES/hello" a.out
    sed -n '/^\.SH EXAMPLES/,$ {s/\\-/-/g; /^\.EX/,/^\.EE/p}' "$TOP/docs/htmpirun.1" |
        awk '/^\.EX/ { file = "example" ++count; print "set -e" >file } /^ / { print >file }'
    timeout 60 bash example2 >out
    assert_has out '^rank 0 of 1 '
    htmpirun --script example3 >out
    (($(grep -c '^rank 0 of 1 ' out) >= 4))
}
