# shellcheck shell=bash disable=SC2016
echo "the script has $OMP_NUM_THREADS threads"
htmpirun show
exit 3
