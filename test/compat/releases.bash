# The folders of all releases, as RELEASES. Each was recorded with that release's own launcher. Files
# may be added to one, with their sums, but none may ever be edited. The first two releases both call
# themselves 1.0.0, so the second has its commit in its name.
#
#   SHA256SUMS            the sum of every other file
#   options               an option, its variable or "-", and values that it takes
#   commands/X.sh         command lines, and in X.out what they printed
#   contact, machine.xml  a contact file and a host;  plan.json  the plan that was written for them
#   installed-paths       of `make install prefix=/usr`
#   jobs/X.sub            a submit file, and in X.out its result; see pool.bats
#
# From the second release on:
#
#   usage.sh              a job, and in usage.json its report; the GPUs are those of the simulated driver
#   checkpoints/X.sub     a submit file; in X.spool/ what its spool held after a checkpoint, but for
#                         HTCondor's copy of the slot's ad; in X.out its result after it resumed from there

RELEASES=("$BATS_TEST_DIRNAME"/[0-9]*/)
RELEASES=("${RELEASES[@]%/}")

# Calls FUNCTION with each release's file that matches PATTERN, in a new empty folder, and with
# $RELEASE set. A test that fails shows the file last. At least one release must have such a file.
for_each_record() { # PATTERN FUNCTION
    local record count=0 top=$PWD
    for RELEASE in "${RELEASES[@]}"; do
        for record in "$RELEASE"/$1; do
            [[ -e $record ]] || continue
            echo "${record#"$TOP"/}"
            count=$((count + 1))
            install -d -o "$(stat -c %u "$top")" "$top/$count"
            cd "$top/$count" || return
            "$2" "$record"
        done
    done
    ((count > 0)) || fail "no release has $1"
}
