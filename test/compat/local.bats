#!/usr/bin/env bats
# What each release accepted and gave, on this machine alone. A release's folder was recorded with
# that release's launcher. Files may be added to it, with their sums, but none may ever be edited.
#
#   options           an option, its variable, and values that it takes
#   commands/X.sh     command lines, and in X.out what they printed
#   contact           a contact file;  plan.json  the plan that was written for it
#   installed-paths   of `make install prefix=/usr`
#   jobs/X.sub        a submit file, and in X.out its result; see pool.bats

load ../system/helpers

RELEASE=$BATS_TEST_DIRNAME/1.0.0

setup() {
    system_setup
    cp "$RELEASE"/{contact,machine.xml} .
    PATH+=:$PROGRAMS
}

@test "no recorded file has been edited or removed, and each has a sum" {
    cd "$RELEASE"
    sha256sum --check --quiet SHA256SUMS
    diff <(cut -c 67- SHA256SUMS | sort) <(find . -type f ! -name SHA256SUMS | sort)
}

# Options are read in order, so if only the last one is refused, all before it were accepted.
@test "every released option takes its released values, and so does its variable" {
    set -f
    while read -r option variable values; do
        for value in ${values:-1}; do
            run -2 htmpirun "$option=$value" --grace never
            [[ $output == "htmpirun: --grace cannot be 'never'"* ]] || fail "$option=$value: $output"
            run env "$variable=$value" HTMPI_DRY_RUN=1 timeout 60 "$HTMPIRUN" --mpi none --topology missing.xml
            assert_lacks <(echo "$output") "$variable"
        done
        # The variable is read if a value that no option takes is refused under its name.
        [[ $option == --@(setup|script|mpi-prefix|mpirun-arg|wdir|contact-file|rsh|svg|rankfile-out) ||
            $option == --@(topology|cpu-list|gpus|network) ]] ||
            assert_has <(env "$variable==" "$HTMPIRUN" true 2>&1) "$variable cannot be"
    done <"$RELEASE/options"
}

@test "released command lines print what they printed" {
    for commands in "$RELEASE"/commands/*.sh; do
        timeout 120 bash "$commands" >out 2>err
        diff "${commands%.sh}.out" out || fail "$commands:" "$(cat err)"
    done
}

@test "a released contact file gives a plan with every field and value of the released plan" {
    htmpirun --contact-file contact --topology machine.xml --ranks-per-gpu 1 --mpi none --dry-run --json >new
    # shellcheck disable=SC2016 # jq's
    assert_json new '.[0] as $new | $old[0] | (keys - ($new | keys) == []) and
        (.ranks | length) == ($new.ranks | length) and ({format, mpi, ranks} as $kept |
        all($kept | paths(type != "object" and type != "array"); . as $path |
            ($kept | getpath($path)) == ($new | getpath($path))))' --slurpfile old "$RELEASE/plan.json"
}

@test "every released path is still installed" {
    MAKEFLAGS='' make -s -C "$TOP" -o all BUILD="$BUILD" DESTDIR="$PWD/stage" install prefix=/usr
    while read -r path; do
        [[ -f stage$path ]] || fail "$path is not installed"
    done <"$RELEASE/installed-paths"
}
