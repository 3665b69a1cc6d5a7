# shellcheck shell=bash disable=SC2016
htmpirun -n 2 --cpus 2 sh -c 'echo $HTMPI_RANK $HTMPI_SIZE $HTMPI_NODE $HTMPI_LOCAL_RANK $OMPI_COMM_WORLD_RANK \
    $OMPI_COMM_WORLD_SIZE $OMPI_COMM_WORLD_LOCAL_RANK ${HTMPI_RANK_CPUS:+cpus} ${HTMPI_RANK_GPU_PCI+pci}' | sort
htmpirun -n 1 --cpus 2 printenv OMP_NUM_THREADS OMP_THREAD_LIMIT MKL_NUM_THREADS OPENBLAS_NUM_THREADS \
    NUMEXPR_NUM_THREADS CUBACORES GOMAXPROCS JULIA_NUM_THREADS PYTHON_CPU_COUNT ROOT_MAX_THREADS \
    TF_LOOP_PARALLEL_ITERATIONS TF_NUM_THREADS OMP_PROC_BIND | xargs
OMP_NUM_THREADS=1 htmpirun -n 1 --cpus 2 printenv OMP_NUM_THREADS
htmpirun --mpi none -n 2 --cpus 2 --gpus 0,1 -x MASTER_PORT=29500 sh -c \
    'echo $RANK $WORLD_SIZE $LOCAL_RANK $LOCAL_WORLD_SIZE $MASTER_ADDR $MASTER_PORT' | sort
A=inherited htmpirun -n 1 -x A -x 'B=b c' --mca made_up 1 printenv A B OMPI_MCA_made_up
HTMPI_X='A=1 B=2' HTMPI_MCA='made_up 3' htmpirun -n 1 printenv A B OMPI_MCA_made_up
htmpirun -n 1 sh -c 'wc -w <"$CONDOR_CONTACT_FILE"; cut -d" " -f1,3 "$CONDOR_CONTACT_FILE"'
