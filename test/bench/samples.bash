# What the benchmarks share. They are bats files for the pool's sake, and assert only that runs work.

sample() { # MEASURE CONTENDER VALUE
    [[ $3 =~ ^-?[0-9] ]] || fail "no figure for $1, $2" || return
    echo "$1|$2|$3" >>"$SAMPLES"
}

# The largest of the numbers that the FILEs give for NAME.
figure() { # NAME FILE...
    awk -v name="$1" '$1 == name && (most == "" || $2 + 0 > most + 0) {most = $2} END {print most}' "${@:2}"
}

milliseconds() { # FROM TO
    awk -v from="$1" -v to="$2" 'BEGIN {if (from && to) print (to - from) * 1000}'
}

install_stopwatch() {
    install "$BUILD/test/bench/stopwatch" "$SHARED"
    install -d -m 777 "$SHARED/times"
}
