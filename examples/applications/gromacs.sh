#!/bin/bash
# A box of water: one run on all nodes, and then two side by side, each with its analysis.
set -e

printf '%s\n' '#include "oplsaa.ff/forcefield.itp"' '#include "oplsaa.ff/spce.itp"' \
    '[ system ]' water '[ molecules ]' >topol.top
gmx solvate -cs spc216.gro -box 4 4 4 -p topol.top -o conf.gro

prepare() { # FOLDER SEED
    mkdir "$1"
    { cat water.mdp && echo "gen-seed = $2"; } >"$1/grompp.mdp"
    gmx grompp -f "$1/grompp.mdp" -po "$1/mdout.mdp" -o "$1/topol.tpr"
}

prepare whole 1
(cd whole && htmpirun gmx_mpi mdrun -reprod)

prepare first 2
prepare second 3
htmpirun gmx_mpi mdrun -reprod -multidir first second

mkdir results
for run in whole first second; do
    echo Potential Temperature | gmx energy -f $run/ener.edr -o results/$run.xvg
done
