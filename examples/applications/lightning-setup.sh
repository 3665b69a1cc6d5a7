# shellcheck shell=sh
# Sourced on every node before the ranks start: the place for `module load` or `conda activate`.
export PATH="/opt/lightning/bin:$PATH"
