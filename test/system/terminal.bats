#!/usr/bin/env bats
# Job control, under a real interactive bash.

load helpers

at_terminal() {
    timeout 120 python3 "$TOP/test/support/terminal.py" "$@"
    assert_no_leftovers
}

@test "Ctrl-Z stops the ranks, fg continues them, and Ctrl-C reaches each once" {
    at_terminal suspend "htmpirun -n 2 $PROGRAMS/misbehave 0 wait"
    assert_equal "$(cat checkpoint.*)" $'rank 0 got 1\nrank 1 got 1'
}

@test "Ctrl-Z and Ctrl-C do the same to a script's step" {
    echo "htmpirun -n 2 $PROGRAMS/misbehave 0 wait" >steps
    at_terminal suspend 'htmpirun --script steps'
    assert_equal "$(cat checkpoint.*)" $'rank 0 got 1\nrank 1 got 1'
}

@test "a job in the background takes nothing that is typed, and reads once it is in the foreground" {
    at_terminal background 'htmpirun -n 1 sed -n "s/^/rank read /p; q"'
    echo 'htmpirun -n 1 sed -n "s/^/rank read /p; q"' >steps
    at_terminal background 'htmpirun --script steps'
}

@test "a job that does not read runs on in the background, and leaves what is typed ahead" {
    at_terminal ahead 'htmpirun -n 2 sh -c "sleep 0.5; echo ran >>ranks"'
    assert_equal "$(xargs <ranks)" 'ran ran ran ran'
}
