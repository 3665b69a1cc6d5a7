/* Any lines as the words that mpirun passes to its agent, and as what an MPI prints. */
#include <stdint.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "mpi/runtime.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_STRBUF struct strbuf text = {0};
    AUTO_STRVEC struct strvec words = {0};
    AUTO_STRVEC struct strvec arguments = {0};
    AUTO_STRVEC struct strvec settings = {0};
    strbuf_add(&text, data, size);
    strvec_split(&words, strbuf_text(&text), "\n");
    strvec_pushl(&settings, "PRTE_MCA_prte_tmpdir_base=/here", "PMIX_MCA_psec", NULL);

    int group = -1;
    if (mpi_parse_daemon_command(&words, &group, &arguments, &(struct error){0}) == 0 &&
        (group < 0 || arguments.count + 2 > words.count))
        abort();
    mpi_drop_local_parameters(&arguments, &settings);

    mpi_runtime_openmpi.read_errors(&text, &MPI_DIAGNOSIS_INIT);
    return 0;
}
