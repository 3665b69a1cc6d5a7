# For tests that use test/stand-ins/nvidia.c in place of NVIDIA's libraries.

# stand_in FOLDER NAME...: builds it there under each name.
stand_in() {
    local name
    mkdir -p "$1"
    for name in "${@:2}"; do
        cc -D_GNU_SOURCE -shared -fPIC -Wl,-Bsymbolic -o "$1/$name" "$TOP/test/stand-ins/nvidia.c"
    done
}

has_real_gpu() {
    compgen -G '/proc/driver/nvidia/gpus/*' >/dev/null
}

# use_stand_in NAME...: for the rest of a system test.
use_stand_in() {
    ! has_real_gpu || skip "the stand-in's GPUs would be mixed up with this machine's real ones"
    stand_in "$BATS_TEST_TMPDIR/lib" "$@"
    export LD_LIBRARY_PATH=$BATS_TEST_TMPDIR/lib
}
