# shellcheck shell=bash disable=SC2016
htmpirun -n 1 printf '[%s]\n' 'a  b' '' '$HOME;*' : -n -- --help
htmpirun -n 1 -- echo a : b
echo input | htmpirun -n 2 sh -c 'echo $HTMPI_RANK $(cat)' | sort
htmpirun -n 1 sh -c 'test -t 1 && echo terminal'
htmpirun -n 1 --wdir / pwd
