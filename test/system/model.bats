#!/usr/bin/env bats
# Seeded random jobs on three nodes, compared with the same jobs in one local directory.
# test/support/model.py is the judge. MODEL_SEEDS (25) says how many, and MODEL_FIRST (0) from which:
#
#   MODEL_SEEDS=5000 test/run test/system/model.bats
#   MODEL_FIRST=731 MODEL_SEEDS=1 bats --no-tempdir-cleanup -f live test/system/model.bats

load helpers

setup() {
    system_setup
    need "a host name of its own needs root" unshare --uts true
    time_limit $((600 + 10 * ${MODEL_SEEDS:-25}))
}

model() { # live|copy [OPTION...]
    python3 "$TOP/test/support/model.py" "$1" "$HTMPIRUN" . \
        --first "${MODEL_FIRST:-0}" --seeds "${MODEL_SEEDS:-25}" "${@:2}" 3>&-
}

judge() { # live|copy
    model "$1" >verdict || fail "$(cat verdict)"
    sed 's/^/# /' verdict >&3
    assert_no_leftovers
}

@test "in a live directory, random jobs give what one local directory gives" {
    need "a live directory needs /dev/fuse" test -w /dev/fuse
    judge live
}

@test "under copies, random jobs give that too, or conflict and fail with every version at home" {
    judge copy
}

@test "the judge accepts nodes that share one folder, and refuses nodes that share nothing" {
    for way in live copy; do
        model $way --files off --first 0 --seeds 3 --one-folder
        run -1 model $way --files off --first 0 --seeds 1
        [[ $output == *'seed 0 FAILED with status 0'* ]]
    done
}
