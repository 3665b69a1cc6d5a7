# shellcheck shell=bash disable=SC2016
status() { htmpirun "$@" >/dev/null; echo "$?"; }
status true
status -n 2 sh -c 'exit 7'
status -n 1 sh -c 'kill -SEGV $$'
status -n 2 misbehave 1 abort 42
status -n 2 misbehave 1 abort 0
status -n 2 misbehave 1 exit 0
status no-such-program
status ./contact
status --no-such-option true
status -n 0 true
status
status --wdir nowhere true
status --mpi-prefix /nowhere true
status --setup missing true
status --script missing
status --contact-file missing true
status --mpirun-arg --no-such-option true
status --help
status -h
status --version
