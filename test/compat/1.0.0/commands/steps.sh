# shellcheck shell=bash disable=SC2016
printf '%s\n' 'echo loading' 'export LOADED=yes' 'ulimit -S -s 4321' 'umask 027' >env.sh
cat >steps.sh <<'STEPS'
echo "script $1 $LOADED $(ulimit -s) $(umask)"
htmpirun bash -c 'echo "first $HTMPI_SIZE $LOADED $(ulimit -s) $(umask)"'
export LOADED=changed
mkdir sub && cd sub
htmpirun -n 1 sh -c 'echo "second $HTMPI_SIZE $LOADED ${PWD##*/}"; exit 4'
echo "status $?"
htmpirun --setup env.sh true
echo "status $?"
exit 5
STEPS
htmpirun -n 2 --setup env.sh --script steps.sh argument
echo "status $?"
