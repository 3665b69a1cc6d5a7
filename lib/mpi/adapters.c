/* Finds a host's RDMA adapters, their active ports and its bridges. An adapter's kind goes by its
 * driver, since udev may give any adapter a name such as rdmap0s6 or rocep59s0. */
#include "adapters.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

static const char *last_name(const char *path)
{
    return strrchr(path, '/') + 1;
}

/* The name of what a link below an adapter's folder leads to, or NULL. The caller frees it. */
static char *linked_name(const char *adapter, const char *link)
{
    AUTO_FREE char *path = xformat("%s/%s", adapter, link);
    AUTO_FREE char *target = realpath(path, NULL);
    return target ? xstrdup(last_name(target)) : NULL;
}

static int kind_of_port(const char *driver, const char *port)
{
    if (text_after(driver, "mlx")) {
        AUTO_FREE char *link_layer = file_read_line("%s/link_layer", port);
        return text_equal(link_layer, "Ethernet") ? FABRIC_ROCE : FABRIC_INFINIBAND;
    }
    if (text_after(driver, "efa"))
        return FABRIC_EFA;
    return text_after(driver, "hfi1") ? FABRIC_OMNI_PATH : FABRIC_OTHER_PORT;
}

/* A software adapter, such as Soft-RoCE, has neither a driver link nor a PCI address. */
static void add_verbs_adapter(struct fabric *fabric, const char *adapter)
{
    AUTO_FREE char *pci = linked_name(adapter, "device");
    AUTO_FREE char *linked_driver = linked_name(adapter, "device/driver");
    const char *driver = linked_driver ? linked_driver : last_name(adapter);
    fabric->features |= FABRIC_RDMA | FABRIC_OFI;
    if (text_matches(driver, "hfi1*|*qib*"))
        fabric->features |= FABRIC_PSM;

    AUTO_STRVEC struct strvec ports = {0};
    file_glob(&ports, "%s/ports/*", adapter);
    for (size_t i = 0; i < ports.count; i++) {
        AUTO_FREE char *state = file_read_line("%s/state", ports.items[i]);
        if (!state || !strstr(state, "ACTIVE"))
            continue;
        fabric->features |= kind_of_port(driver, ports.items[i]);
        strvec_pushf(&fabric->rdma_ports, "%s:%s=%s", last_name(adapter), last_name(ports.items[i]),
                     pci ? pci : "");
    }
}

/* Slingshot has no verbs interface. Each adapter counts as one active port. */
static void add_slingshot_adapter(struct fabric *fabric, const char *adapter)
{
    AUTO_FREE char *pci = linked_name(adapter, "device");
    fabric->features |= FABRIC_OFI | FABRIC_SLINGSHOT;
    strvec_pushf(&fabric->rdma_ports, "%s=%s", last_name(adapter), pci ? pci : "");
}

static void add_interface(struct fabric *fabric, const char *interface)
{
    if (file_exists("%s/bridge", interface))
        strvec_push(&fabric->bridges, last_name(interface));
}

void adapters_survey(struct fabric *fabric, const char *root)
{
    static const struct {
        const char *name;
        void (*add)(struct fabric *fabric, const char *path);
    } classes[] = {
        {"infiniband", add_verbs_adapter}, {"cxi", add_slingshot_adapter}, {"net", add_interface}};
    for (size_t i = 0; i < LENGTH(classes); i++) {
        AUTO_STRVEC struct strvec members = {0};
        file_glob(&members, "%s/sys/class/%s/*", root, classes[i].name);
        for (size_t j = 0; j < members.count; j++)
            classes[i].add(fabric, members.items[j]);
    }
}
