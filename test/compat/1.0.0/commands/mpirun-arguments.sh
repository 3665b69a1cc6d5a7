# shellcheck shell=bash disable=SC2016
htmpirun -n 2 --mpirun-arg --tag-output echo hello | tr -d ' ' | sort
htmpirun -n 1 --mpirun-arg --timestamp-output echo hello | grep -cE '[0-9]{2}:[0-9]{2}:[0-9]{2} [0-9]{4}.*<stdout>: ?hello'
htmpirun -n 1 --mpirun-arg --output-filename --mpirun-arg logs echo hello >/dev/null
grep -rh hello logs*
HTMPI_MPIRUN_ARG='--oversubscribe -x A=b --mca made_up c' htmpirun -n 1 printenv A OMPI_MCA_made_up
htmpirun -n 1 --mpirun-arg --bind-to --mpirun-arg none --mca plm_rsh_no_tree_spawn 1 echo ran
