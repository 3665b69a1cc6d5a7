/* Any text as a shell script, and as options for each MPI's mpirun. */
#include <stdint.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "mpi/dialect.h"
#include "node/command.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xstrndup((const char *)data, size);
    const struct strvec none = {0};
    AUTO_STRVEC struct strvec argv = {0};
    AUTO(command_traits_release) struct command_traits traits = {0};
    strvec_pushl(&argv, "sh", "-c", text, NULL);
    command_inspect(&traits, &(struct programs){&(struct program){argv}, 1},
                    &(struct program_search){"/nowhere", "/nowhere", &none});

    AUTO_STRVEC struct strvec words = {0};
    strvec_split(&words, text, " \n");
    for (enum mpi_kind kind = MPI_KIND_OPENMPI; kind <= MPI_KIND_MPICH; kind++) {
        const struct mpi_install install = {kind, 5, (char[]){"an MPI"},
                                            .prefix = (char[]){"/nowhere"}};
        AUTO(mpirun_request_release) struct mpirun_request request = {0};
        mpirun_request_read(&request,
                            &(struct mpirun_input){&install, &words, &none, &none, "/agent"},
                            &(struct error){0});
    }
    return 0;
}
