# For tests of a job whose nodes have folders of their own. Node N's is ../N, and the test runs in
# ../0. Load it after `helpers`, and call files_setup in setup().
#
#   use WAY [HOST...]       starts afresh with --files WAY, by default on three hosts
#   job ARGUMENT...         runs the launcher on those nodes, with ../out and ../err
#   script [OPTION...]      the same for the script on standard input, which must succeed
#   script_fails REGEX      that script must fail with 125, and a message that matches
#
# In a script, `on NODES TEXT` is a step on those nodes, and `all TEXT` one on all. There and in its
# steps, $N is the node, and `tell EVENT` and `await EVENT` order things without a file of the job's.
# shellcheck disable=SC2016 # the dollars of the scripts

files_setup() {
    system_setup
    need "a host name of its own needs root" unshare --uts true
    export NODES=$PWD
    RUN_AS=()
}

# A host other than localhost is this machine under that name.
use() {
    local number=0 host hosts=("${@:2}")
    (($# > 1)) || hosts=(localhost one two)
    echo "under --files $1"
    cd "$NODES" && rm -rf ./* && mkdir events || return
    for host in "${hosts[@]}"; do
        mkdir $number
        echo "$number $host 22 me $NODES/$number"
        ((++number))
    done >contact
    printf '%s\n' '#!/bin/sh' 'exec unshare --uts sh -c "hostname $1; exec $2 $3"' >rsh
    chmod +x rsh
    OPTIONS=(--contact-file "$NODES/contact" --rsh "$NODES/rsh" --cpus 1 --bind none --mpi none --files "$1")
    cd 0 || return
}

# Modes then bind the job as they bind any user. It may still set a host name and open /dev/fuse.
obey_modes() {
    RUN_AS=(setpriv --bounding-set '-dac_override,-dac_read_search,-fowner')
}

# Every node has it from the start, with one time.
input() { # NAME TEXT
    local folder
    for folder in "$NODES"/[0-9]*; do
        mkdir -p "$(dirname "$folder/$1")"
        echo "$2" >"$folder/$1"
        touch -d 2020-01-01 "$folder/$1"
    done
}

job() {
    "${RUN_AS[@]}" timeout --kill-after=5 "${PATIENCE:-60}" "$HTMPIRUN" "${OPTIONS[@]}" "$@" >../out 2>../err
}

write_script() {
    cat - /dev/fd/4 4<&0 >"$NODES/steps" <<'SCRIPT'
set -e
on() { htmpirun --nodes "$1" --exact --ranks-per-node 1 bash -ec "N=\$HTMPI_NODE; $2"; }
all() { htmpirun --ranks-per-node 1 bash -ec "N=\$HTMPI_NODE; $1"; }
tell() { : >"$NODES/events/$1"; }
await() { until [ -e "$NODES/events/$1" ]; do sleep 0.01; done; }
export -f tell await
SCRIPT
}

script() {
    write_script
    job "$@" --script "$NODES/steps" || fail "status $?" "$(cat ../err)"
}

script_fails() {
    local status=0
    write_script
    job "${@:2}" --script "$NODES/steps" || status=$?
    assert_equal $status 125 || fail "$(cat ../err)"
    assert_has ../err "^htmpirun: .*$1"
}

# The words of the output's lines, which are sorted.
assert_output() {
    assert_equal "$(sort ../out | xargs)" "$1"
}

# Every line of every file, as NAME:LINE.
assert_files() {
    assert_equal "$(grep -rH '' | LC_ALL=C sort | xargs)" "$1"
}

# The keepers are the only processes of a job that watch files.
keeper_of() { # NODE
    local pid
    for pid in $(processes_of_test); do
        if [[ /proc/$pid/cwd -ef $NODES/$1 ]] && grep -qs '^inotify' /proc/"$pid"/fdinfo/*; then
            echo "$pid"
        fi
    done
}

# Waits until a file is arriving on that node. It has no name yet, and is soon there, so this asks
# without a pause.
await_arrival() { # NODE
    local deadline=$((SECONDS + 60)) keeper=
    until [[ -n $keeper && -n $(find "/proc/$keeper/fd" -lname '*/#*' 2>/dev/null) ]]; do
        keeper=${keeper:-$(keeper_of "$1")}
        ((SECONDS < deadline)) || fail "no file has arrived on node $1" || return
    done
}
