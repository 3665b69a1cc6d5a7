/* Nodes are on one host if their boot id, network namespace, host name and container are equal. */
#include "local/identity.h"

#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "net/network.h"

/* From the local file alone, since asking a directory service can take long. */
static char *user_name(void)
{
    AUTO_STRBUF struct strbuf passwd = {0};
    AUTO_STRVEC struct strvec lines = {0};
    AUTO_FREE char *id = xformat("%ju", (uintmax_t)getuid());
    file_read("/etc/passwd", 1 << 20, &passwd, &(struct error){0});
    strvec_split(&lines, strbuf_text(&passwd), "\n");
    for (size_t i = 0; i < lines.count; i++) {
        AUTO_STRVEC struct strvec fields = {0};
        strvec_split(&fields, lines.items[i], ":");
        if (fields.count > 2 && text_equal(fields.items[2], id))
            return xstrdup(fields.items[0]);
    }
    return xstrdup(id);
}

/* Slots that HTCondor has put in containers of Apptainer's cannot share memory. If they passed for
 * one host, Open MPI would have to do without it even inside a slot. */
static char *container_identity(void)
{
    if (access("/.singularity.d", F_OK) < 0)
        return xstrdup("");
    AUTO_FREE char *pids = file_identity("/proc/self/ns/pid");
    AUTO_FREE char *users = file_identity("/proc/self/ns/user");
    return xformat(" %s %s", pids, users);
}

void identity_of_self(struct identity *identity, int number, const struct workspace *workspace)
{
    struct utsname system;
    uname(&system);
    AUTO_FREE char *boot = file_read_line("/proc/sys/kernel/random/boot_id");
    AUTO_FREE char *network = file_identity("/proc/self/ns/net");
    AUTO_FREE char *container = container_identity();
    AUTO_FREE char *here = file_identity(".");
    char *directory = getcwd(NULL, 0);
    *identity = (struct identity){
        .number = number,
        .host_id = xformat("%s %s %s%s", boot ? boot : "", network, system.nodename, container),
        .host_name = xstrdup(system.nodename),
        .user = user_name(),
        .directory = directory ? directory : xstrdup("."),
        .directory_id = xformat("%s %s", boot ? boot : system.nodename, here),
        .socket = random_name("@htmpirun/node-"),
        .uid = (int)getuid(),
        .pid_namespace = file_identity("/proc/self/ns/pid"),
        .dev_shm = file_identity("/dev/shm"),
    };
    strvec_extend(&identity->shared_folders, &workspace->shared_folders);
    AUTO_STRVEC struct strvec interfaces = {0};
    network_list_addresses(&interfaces);
    for (size_t i = 0; i < interfaces.count; i++)
        strvec_push_owned(&identity->addresses, env_name_of(interfaces.items[i]));
}
