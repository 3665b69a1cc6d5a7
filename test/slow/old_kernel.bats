#!/usr/bin/env bats
# The live directory under the distribution's kernel, in test/rig/guest. Before Linux 6.6 it cannot
# map uncached files, so the mount must let it keep pages.
# shellcheck disable=SC2016 # for the guest's shell

# shellcheck source=test/support/guest.bash
source "$BATS_TEST_DIRNAME/../support/guest.bash"

export GUEST_LIFE=1800
time_limit 900

# Runs the Python on standard input on two hosts. turn() lets the other go on, and waits for it.
on_two_hosts() {
    cat - /dev/fd/4 4<&0 >rank.py <<'PYTHON'
import errno, fcntl, mmap, os
node = int(os.environ["HTMPI_NODE"])
mine, other = (os.open(f"../turn.{n}", os.O_RDWR) for n in (node, 1 - node))
def turn():
    os.write(other, b"x")
    os.read(mine, 1)
if node == 1:
    os.read(mine, 1)
PYTHON
    echo 'os.write(other, b"x")' >>rank.py
    install /dev/stdin rsh <<<$'#!/bin/sh\nexec unshare --uts sh -c "hostname $1; exec $2 $3"'
    "$TOP/test/rig/guest" run sh -ec 'cd "$(mktemp -d)"; mkdir 0 1; mkfifo turn.0 turn.1
        printf "%s\n" "0 localhost 22 me $PWD/0" "1 one 22 me $PWD/1" >contact; cd 0
        timeout 300 "$0" --contact-file ../contact --rsh "$1/rsh" --cpus 1 --bind none --mpi none \
            --files live --report python3 "$1/rank.py" 2>"$1/err"' "$HTMPIRUN" "$PWD"
}

@test "a file that is held open shows each of another host's writes" {
    run -0 on_two_hosts <<'PYTHON'
fd = os.open("file", os.O_RDONLY if node else os.O_RDWR | os.O_CREAT)
stale = 0
for count in range(2000):
    if node == 0:
        os.pwrite(fd, b"%8d" % count, 0)
    else:
        stale += int(os.pread(fd, 8, 0)) != count
    if node == 0 or count < 1999:
        turn()
if node == 1:
    print(stale, "stale")
PYTHON
    assert_equal "$output" '0 stale'
}

@test "a file can be mapped for reading, and a writable map works unless the report says otherwise" {
    run -0 on_two_hosts <<'PYTHON'
if node == 0:
    with open("file", "w") as file:
        file.write("old")
    turn()
    print(open("file").read())
else:
    print(mmap.mmap(os.open("file", os.O_RDONLY), 0, prot=mmap.PROT_READ)[:].decode(), flush=True)
    try:
        with mmap.mmap(os.open("file", os.O_RDWR), 0) as view:
            view[:] = b"new"
    except OSError as error:
        print(errno.errorcode[error.errno], flush=True)
PYTHON
    local expected='new old'
    ! grep -q '^files: live, .*a writable shared map needs Linux 6.6' err || expected='ENODEV old old'
    assert_equal "$(LC_ALL=C sort <<<"$output" | xargs)" "$expected"
}
