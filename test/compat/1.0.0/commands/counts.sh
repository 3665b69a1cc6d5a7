# shellcheck shell=bash disable=SC2016
count() { htmpirun --dry-run --json --topology machine.xml "$@" | jq -c '[(.ranks | length), .ranks[0].threads]'; }
count
count -n 4
count -np=4
count --ranks-per-node 8
count --ranks-per-host 2
count --ranks-per-gpu 2
count --threads-per-rank 4
count --cpus 6 --threads-per-rank 2
count --cpu-list 0-3
count --gpus 0,1 --ranks-per-gpu 1
HTMPI_NP=5 count
HTMPI_RANKS_PER_NODE=2 count -n 3
