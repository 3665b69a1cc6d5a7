#!/usr/bin/env bats
# What each release accepted and gave, on this machine alone. releases.bash describes the records.
# shellcheck disable=SC2016 # the dollars of jq

load ../system/helpers
load ../support/gpu_driver
load releases

setup() {
    system_setup
    PATH+=:$PROGRAMS
}

has_its_sums() { # FOLDER
    cut -c 67- "$1/SHA256SUMS" | sort >summed
    (cd "$1" && sha256sum --check --quiet SHA256SUMS >&2 && find . -type f ! -name SHA256SUMS) >present
    sort present | diff summed -
}

@test "no recorded file has been edited or removed, and each has a sum" {
    for_each_record . has_its_sums
}

is_refused() { # REGEX COMMAND...
    local status=0
    timeout 60 "${@:2}" 2>err || status=$?
    ((status == 2 || status == 125)) || fail "${*:2} ended with $status:" "$(cat err)"
    assert_has err "$1"
}

# Options are read in order, so if only the last one is refused, all before it were accepted.
takes_its_values() { # OPTION VARIABLE VALUE...
    local value values=("${@:3}")
    for value in "${values[@]:-1}"; do
        is_refused "^htmpirun: --grace cannot be 'never'" "$HTMPIRUN" "$1=$value" --grace never
        [[ $2 != - ]] || continue
        # The missing file keeps anything from being launched, unless another fault comes first.
        is_refused '^htmpirun: ' env "$2=$value" HTMPI_DRY_RUN=1 "$HTMPIRUN" --mpi none --topology missing.xml
        assert_lacks err "$2"
    done
}

# The variable is read if a value that no option takes is refused under its name. That does not work
# for the options that take any text.
reads_its_variable() { # OPTION VARIABLE
    [[ $2 != - && $1 != --@(setup|script|mpi-prefix|mpirun-arg|wdir|contact-file|rsh|svg|rankfile-out) &&
        $1 != --@(topology|cpu-list|gpus|network|hostfile|rank-output|usage-json|usage-svg) ]] || return 0
    is_refused "$2 cannot be" env "$2==" "$HTMPIRUN" true
}

takes_options() { # OPTIONS
    local row
    cp "$RELEASE"/{contact,machine.xml} .
    while read -ra row; do
        takes_its_values "${row[@]}"
        reads_its_variable "${row[@]}"
    done <"$1"
}

@test "every released option takes its released values, and so does its variable" {
    for_each_record options takes_options
}

prints_what_it_printed() { # COMMANDS
    cp "$RELEASE"/{contact,machine.xml} .
    timeout 120 bash "$1" >out 2>err || fail "$(cat err)"
    diff "${1%.sh}.out" out || fail "$(cat err)"
}

@test "released command lines print what they printed" {
    for_each_record 'commands/*.sh' prints_what_it_printed
}

# NEW must have every field of OLD, of the same type. Arrays must be as long, and values equal, except
# at the paths that VARYING matches, such as "steps.0.seconds". There a null may have become anything, a
# list of texts may have become empty, and of any other list only the last element is compared.
assert_keeps_fields() { # OLD NEW VARYING
    jq --null-input --raw-output --slurpfile old "$1" --slurpfile new "$2" --arg varying "^($3)(\\.|\$)" '
        def differences($old; $new; $path):
            ($path | map(tostring) | join(".")) as $name | ($name | test($varying)) as $varies |
            if $varies and $old == null then empty
            elif ($old | type) != ($new | type) then "\($name) was \($old | type), and is \($new | type)"
            elif ($old | type) == "object" then ($old | keys[]) as $key |
                if $new | has($key) then differences($old[$key]; $new[$key]; $path + [$key])
                else "\($name).\($key) is missing" end
            elif ($old | type) == "array" then
                if $varies and ($old + $new | all(type == "string")) then empty
                elif $varies then differences($old[-1]; $new[-1]; $path + [-1])
                elif ($old | length) != ($new | length) then "\($name) has another length"
                else ($old | keys[]) as $i | differences($old[$i]; $new[$i]; $path + [$i]) end
            elif $varies or $old == $new then empty
            else "\($name) was \($old), and is \($new)" end;
        differences($old[0]; $new[0]; [])' >differences
    assert_empty differences
}

gives_its_plan() { # PLAN
    htmpirun --contact-file "$RELEASE/contact" --topology "$RELEASE/machine.xml" --ranks-per-gpu 1 \
        --mpi none --dry-run --json >plan.json
    assert_keeps_fields "$1" plan.json 'notes|launch_reason|transport|transport_reason|network|(host|gpu)_buffers'
}

@test "a released contact file gives a plan with every field and value of the released plan" {
    for_each_record plan.json gives_its_plan
}

# The launcher writes this format and never reads it. What reads a stored report must be able to read today's.
gives_its_usage() { # REPORT
    timeout 120 bash "${1%.json}.sh"
    assert_keeps_fields "$1" usage.json \
        'advice|.*\.(host|start|samples|fullest_node|cpu_efficiency|(cpu_)?seconds|(slot_)?(peak_)?memory_mb)'
}

@test "a released job's usage JSON keeps every field, and every value that is not measured" {
    use_driver libnvidia-ml.so.1
    for_each_record usage.json gives_its_usage
}

are_installed() { # PATHS
    local path
    while read -r path; do
        [[ -f $BATS_TEST_TMPDIR/stage$path ]] || fail "$path is not installed"
    done <"$1"
}

@test "every released path is still installed" {
    MAKEFLAGS='' make -s -C "$TOP" -o all BUILD="$BUILD" DESTDIR="$BATS_TEST_TMPDIR/stage" install prefix=/usr
    for_each_record installed-paths are_installed
}
