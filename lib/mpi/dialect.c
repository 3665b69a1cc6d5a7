/* Reads what the user has asked of mpirun. The part that is the same for every MPI is here; the
 * rest is in each MPI's *_dialect.c, whose tables rules.c applies. */
#include "mpi/dialect.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/text.h"
#include "descriptor.h"
#include "rules.h"

/* The variables of other batch systems, which are removed for mpirun and its daemons but not for
 * ranks. In a glidein, mpirun would otherwise take its hosts from that system, or start through
 * it. */
static const char BATCH_VARIABLES[] = "SLURM_*|SLURMD_*|PBS_*|LSB_*|LSF_*|LOADL_*|COBALT_*|SGE_*|"
                                      "PE_HOSTFILE|FLUX_*|ALPS_*|MP_CHILD";

int mpirun_request_read(struct mpirun_request *request, const struct mpirun_input *input,
                        struct error *error)
{
    const struct mpi_descriptor *mpi = mpi_descriptor_of(input->install->kind);
    if (!mpi)
        return 0;
    for (size_t i = 0; i < input->env->count; i++) {
        AUTO_FREE char *name = env_name_of(input->env->items[i]);
        if (text_matches(name, BATCH_VARIABLES))
            strvec_push(&request->env, name);
    }
    struct reading reading = {input, request};
    const int result = mpi->read_request(&reading, error);
    strvec_release(&reading.directives);
    return result;
}

void mpirun_request_release(struct mpirun_request *request)
{
    strvec_release(&request->arguments);
    strvec_release(&request->env);
    strvec_release(&request->options);
    strvec_release(&request->needs);
    strvec_release(&request->notes);
    output_style_release(&request->output);
}

void output_style_tag(struct output_style *style, const struct mpi_install *install)
{
    const char *gap = install->kind == MPI_KIND_OPENMPI && install->major >= 5 ? " " : "";
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        const char *date = style->prefix[stream] && strstr(style->prefix[stream], "%T")
                               ? (*gap ? "[%T]" : "%T")
                               : "";
        free(style->prefix[stream]);
        style->prefix[stream] =
            xformat("%s[%%W,%%o]<std%s>:%s", date, stream == STDOUT_FILENO ? "out" : "err", gap);
    }
}

void mpi_forget_outer_launcher(struct strvec *env)
{
    env_remove_matching(
        env, "PMI_FD|PMI_PORT|PMI_ID|PMI_JOBID|PMI_RANK|PMI_SIZE|PMI_SPAWNED|"
             "PMIX_ID|PMIX_RANK|PMIX_NAMESPACE|PMIX_SERVER_*|"
             "PMIX_SYSTEM_TMPDIR|PMIX_DSTORE_*|PMIX_*_MODULE|PMIX_SECURITY_MODE|PMIX_BFROP_*|"
             "PMIX_HOSTNAME|PMIX_VERSION|PMIX_LAUNCHER_*|PMIX_PARAM_FILE_PASSED");
    for (size_t i = 0; mpi_descriptors[i]; i++)
        env_remove_matching(env, mpi_descriptors[i]->rank_variables);
}

void output_style_wire(struct wire *wire, struct output_style *style)
{
    for (size_t i = 0; i < LENGTH(style->prefix); i++) {
        wire_optional_string(wire, &style->prefix[i]);
        wire_optional_string(wire, &style->file[i]);
    }
    wire_bool(wire, &style->copy);
    wire_bool(wire, &style->merge);
}

void output_style_release(struct output_style *style)
{
    for (size_t i = 0; i < LENGTH(style->prefix); i++) {
        free(style->prefix[i]);
        free(style->file[i]);
    }
    *style = (struct output_style){0};
}
