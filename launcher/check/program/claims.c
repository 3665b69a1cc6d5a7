/* Compares what --report says of the transport with what the MPI does. The launcher passes each
 * statement as a variable HTMPI_CLAIM_SUBJECT, and sets none where it has made no statement. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "parts.h"

enum { LIST_BYTES = 200 };

#ifdef OPEN_MPI
enum { IS_OPEN_MPI = 1 };
#else
enum { IS_OPEN_MPI = 0 };
#endif

static const char ADVICE[] = "look for a setting that the launcher cannot see, or an adapter that "
                             "the MPI cannot open (ibv_devinfo, ulimit -l)";

static bool is_in_list(const char *list, const char *name)
{
    const size_t length = strlen(name);
    for (const char *item = list; item; item = strchr(item, ',') ? strchr(item, ',') + 1 : NULL)
        if (strncmp(item, name, length) == 0 && (item[length] == ',' || item[length] == '\0'))
            return true;
    return false;
}

/* Lists the components of one of Open MPI's frameworks that are still open. Each has a control
 * variable FRAMEWORK_COMPONENT_major_version, which goes when the component loses the selection. */
static void list_components(const char *framework, char list[LIST_BYTES])
{
    int count = 0;
    MPI_T_cvar_get_num(&count);
    for (int i = 0; i < count; i++) {
        char name[LIST_BYTES] = "";
        MPI_Datatype type;
        MPI_T_enum values;
        if (MPI_T_cvar_get_info(i, name, &(int){sizeof name}, &(int){0}, &type, &values, NULL,
                                &(int){0}, &(int){0}, &(int){0}) != MPI_SUCCESS)
            continue;
        const char *component = name + strlen(framework) + 1;
        const char *end = strstr(name, "_major_version");
        const size_t used = strlen(list);
        if (strncmp(name, framework, strlen(framework)) == 0 && end && end > component)
            snprintf(list + used, LIST_BYTES - used, "%s%.*s", used > 0 ? "," : "",
                     (int)(end - component), component);
    }
}

static void compare_component(const char *framework, const char *variable, const char *list)
{
    const char *claim = getenv(variable);
    if (claim && !is_in_list(list, claim))
        find(FAILURE, "the report has Open MPI use the %s %.20s, but it chose %.60s; %s", framework,
             claim, *list ? list : "none", ADVICE);
}

void check_components(const struct job *job)
{
    char pmls[LIST_BYTES] = "";
    char mtls[LIST_BYTES] = "";
    char btls[LIST_BYTES] = "";
    /* Only Open MPI has components. MVAPICH would crash later, as MPI_T_finalize frees settings
     * that it still uses. */
    if (IS_OPEN_MPI && MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0}) == MPI_SUCCESS) {
        list_components("pml", pmls);
        /* A framework that the pml does not use was never opened, so it lists all that it has. */
        if (is_in_list(pmls, "cm"))
            list_components("mtl", mtls);
        if (is_in_list(pmls, "ob1"))
            list_components("btl", btls);
        MPI_T_finalize();
    }
    if (!*pmls) {
        if (getenv("HTMPI_CLAIM_PML"))
            find(LEFT_OUT, "the comparison of components, since the MPI does not list them");
        return;
    }
    if (job->rank == 0)
        printf("components: pml %s%s%s%s%s\n", pmls, *mtls ? "; mtl " : "", mtls,
               *btls ? "; btl " : "", btls);
    compare_component("pml", "HTMPI_CLAIM_PML", pmls);
    compare_component("mtl", "HTMPI_CLAIM_MTL", mtls);
}

void check_carrier(enum link kind, const char *tcp_interface)
{
    static const char *const variables[LINK_KINDS] = {
        "HTMPI_CLAIM_WITHIN_SLOT", "HTMPI_CLAIM_BETWEEN_SLOTS", "HTMPI_CLAIM_BETWEEN_HOSTS"};
    const char *claim = getenv(variables[kind]);
    const char *interfaces = getenv("HTMPI_CLAIM_INTERFACES");
    if (!claim)
        return;
    if ((strcmp(claim, "TCP") == 0) != (tcp_interface != NULL))
        find(FAILURE, "the report has %.20s %s, but messages went %s TCP; %s", claim,
             LINK_NAMES[kind], tcp_interface ? "over" : "without", ADVICE);
    else if (kind == BETWEEN_HOSTS && tcp_interface && interfaces &&
             !is_in_list(interfaces, tcp_interface))
        find(FAILURE, "the report has the network %.60s, but messages went over %s; %s", interfaces,
             tcp_interface, ADVICE);
}

/* The claim is "direct", "host", or "peers" for direct wherever CUDA IPC works. */
void check_gpu_route(enum link kind, bool is_direct, bool are_peers)
{
    static const char *const variables[LINK_KINDS] = {"HTMPI_CLAIM_GPU_WITHIN_SLOT",
                                                      "HTMPI_CLAIM_GPU_BETWEEN_SLOTS",
                                                      "HTMPI_CLAIM_GPU_BETWEEN_HOSTS"};
    const char *claim = getenv(variables[kind]);
    if (!claim)
        return;
    if (!is_direct && (strcmp(claim, "direct") == 0 || (strcmp(claim, "peers") == 0 && are_peers)))
        find(FAILURE, "GPU buffers %s were to go directly, but went through host memory; %s",
             LINK_NAMES[kind],
             kind == BETWEEN_HOSTS
                 ? "see that nvidia_peermem is loaded, or that the driver has dma-buf"
             : are_peers
                 ? "CUDA IPC works there, so look for a setting that the launcher cannot see"
                 : "CUDA IPC does not work there, so see nvidia-smi topo -p2p r");
    else if (is_direct && strcmp(claim, "host") == 0)
        find(FAILURE,
             "the report has GPU buffers go through host memory %s, but they went directly; %s",
             LINK_NAMES[kind],
             are_peers ? "CUDA IPC works where the launcher assumes that it does not, or a setting "
                         "that it cannot see has switched it on"
                       : ADVICE);
}

/* Open MPI answers for itself, not for the UCX below it. So the launcher's "no" stands, since a
 * trial would crash. */
bool check_gpu_claim(bool takes_device_pointers)
{
    const char *claim = getenv("HTMPI_CLAIM_GPU_BUFFERS");
    if (claim && strcmp(claim, "yes") == 0 && !takes_device_pointers)
        find(FAILURE, "the report has a path for GPU buffers, but the MPI says that it takes none; "
                      "see that it can load CUDA's driver");
    return takes_device_pointers && !(claim && strcmp(claim, "no") == 0);
}
