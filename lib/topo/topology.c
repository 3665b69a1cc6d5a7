/* Loads a topology through hwloc, from this machine or from XML, with as little discovery as a plan
 * needs. machine.c then flattens it for the planner. */
#include "topo/topology.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "topo/cpuset.h"
#include "topo/machine.h"

struct topology {
    hwloc_topology_t hwloc;
    bool local;
    struct machine machine;
};

/* Starts hwloc without its plugins, which load CUDA, OpenCL, X11 and libxml2 at many times the cost
 * of all the rest. Only a variable turns them off, so the process's own environment is changed for
 * the length of one call. */
static hwloc_topology_t init_without_plugins(void)
{
    static const char variable[] = "HWLOC_PLUGINS_PATH";
    AUTO_FREE char *saved = xstrdup(getenv(variable));
    hwloc_topology_t hwloc = NULL;
    (void)setenv(variable, "", 1);
    const int result = hwloc_topology_init(&hwloc);
    (void)(saved ? setenv(variable, saved, 1) : unsetenv(variable));
    return xcheck(result < 0 ? NULL : hwloc);
}

static struct topology *create(bool local)
{
    struct topology *topology = xcalloc(1, sizeof *topology);
    topology->local = local;
    topology->hwloc = init_without_plugins();
    hwloc_topology_set_flags(topology->hwloc, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    if (!local) /* no plan needs them, but ranks are given the local topology */
        hwloc_topology_set_type_filter(topology->hwloc, HWLOC_OBJ_L1CACHE,
                                       HWLOC_TYPE_FILTER_KEEP_NONE);
    return topology;
}

/* Whether the tables of machine.h can be built, and in bounded space. */
static bool is_usable(hwloc_topology_t hwloc)
{
    const int last = hwloc_bitmap_last(hwloc_topology_get_topology_cpuset(hwloc));
    const int last_node = hwloc_bitmap_last(hwloc_topology_get_topology_nodeset(hwloc));
    return last >= 0 && last < MAX_CPUS && last_node >= 0 && last_node < MAX_NUMA_NODES;
}

/* Destroys the topology if it cannot be loaded. */
static struct topology *finish(struct topology *topology)
{
    if (hwloc_topology_load(topology->hwloc) == 0 && is_usable(topology->hwloc)) {
        machine_build(&topology->machine, topology->hwloc);
        if (topology->machine.cpu_count > 0)
            return topology;
    }
    topology_destroy(topology);
    return NULL;
}

/* Whether hwloc may know better than the kernel where devices are attached. The kernel names whole
 * NUMA nodes. hwloc (2.9, for one) knows which cache each GPU of one Cray board is wired to, and a
 * site can tell it the same of other machines. */
static bool hwloc_knows_devices(void)
{
    AUTO_FREE char *board = file_read_line("/sys/class/dmi/id/board_name");
    return text_equal(board, "HPE CRAY EX235A") || getenv("HWLOC_PCI_LOCALITY");
}

/* Loads this machine, as a rule without its devices: topology_cpus_near() asks sysfs about the few
 * that matter. hwloc's x86 component is left out, since it moves the process to every CPU in turn
 * to learn what sysfs has already told. */
static struct topology *load_local(struct error *error)
{
    struct topology *topology = create(true);
    hwloc_topology_set_components(topology->hwloc, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    if (hwloc_knows_devices())
        hwloc_topology_set_type_filter(topology->hwloc, HWLOC_OBJ_PCI_DEVICE,
                                       HWLOC_TYPE_FILTER_KEEP_ALL);
    topology = finish(topology);
    if (!topology)
        error_set(error, "cannot read this machine's topology; check that /sys is mounted and that "
                         "no HWLOC_ variable is set");
    return topology;
}

static struct topology *load_text(const char *text)
{
    struct topology *topology = create(false);
    hwloc_topology_set_type_filter(topology->hwloc, HWLOC_OBJ_PCI_DEVICE,
                                   HWLOC_TYPE_FILTER_KEEP_ALL);
    if (hwloc_topology_set_xmlbuffer(topology->hwloc, text, (int)strlen(text) + 1) == 0)
        return finish(topology);
    topology_destroy(topology);
    return NULL;
}

/* Tries the text in a child process, since hwloc trusts its XML and crashes on some files that were
 * edited by hand. The child dies with its parent. */
static bool is_safe_to_load(const char *text)
{
    const pid_t parent = getpid();
    const pid_t pid = fork();
    if (pid == 0) {
        (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != parent) /* it died before the signal was asked for */
            _exit(1);
        (void)prctl(PR_SET_DUMPABLE, 0);
        (void)signal(SIGSEGV, SIG_DFL);
        close(STDERR_FILENO);
        _exit(load_text(text) ? 0 : 1);
    }
    int status = 0;
    return pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 || status == 0;
}

/* Rejects huge CPU and NUMA numbers before hwloc sees the text, since it makes a bitmap as long as
 * the highest. */
static int check_indexes(const char *xml, const char *xml_path, struct error *error)
{
    static const char attribute[] = " os_index=\"";
    for (const char *tag = xml; (tag = strstr(tag, "<object ")); tag++) {
        AUTO_FREE char *element = xstrndup(tag, strcspn(tag + 1, "<>") + 1);
        const bool is_numa = strstr(element, "type=\"NUMANode\"");
        const char *index = strstr(element, attribute);
        const unsigned long limit = is_numa ? MAX_NUMA_NODES : MAX_CPUS;
        const unsigned long value = index ? strtoul(index + strlen(attribute), NULL, 10) : 0;
        if (value >= limit && (is_numa || strstr(element, "type=\"PU\"")))
            return error_set(error,
                             "%s has a %s with the os_index %lu, but the limit is %lu; correct it, "
                             "or make the file with `lstopo --whole-io FILE.xml`",
                             xml_path, is_numa ? "NUMA node" : "CPU", value, limit - 1);
    }
    return 0;
}

int topology_read_xml(const char *xml_path, struct strbuf *xml, struct error *error)
{
    AUTO_STRBUF struct strbuf bytes = {0};
    if (file_read(xml_path, MAX_FILE_BYTES, &bytes, error) < 0)
        return -1;
    const char *text = strbuf_text(&bytes);
    if (strlen(text) < bytes.length)
        return error_set(error, "%s has a NUL byte, as in UTF-16 or binary data; save it as UTF-8",
                         xml_path);
    text += text_after(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    AUTO_STRVEC struct strvec lines = {0};
    strvec_split(&lines, text, "\r\n");
    for (size_t i = 0; i < lines.count; i++)
        if (*text_trim(lines.items[i]))
            strbuf_addf(xml, "%s\n", text_trim(lines.items[i]));
    return check_indexes(strbuf_text(xml), xml_path, error);
}

struct topology *topology_load(const char *xml_path, struct error *error)
{
    if (!xml_path)
        return load_local(error);
    AUTO_STRBUF struct strbuf text = {0};
    if (topology_read_xml(xml_path, &text, error) < 0) {
        error->status = STATUS_USAGE;
        return NULL;
    }
    const char *xml = strbuf_text(&text);
    struct topology *topology = is_safe_to_load(xml) ? load_text(xml) : NULL;
    if (!topology)
        error_set_status(error, STATUS_USAGE,
                         "%s is no topology that hwloc " HWLOC_VERSION
                         " can read; make one with `lstopo --whole-io FILE.xml`",
                         xml_path);
    return topology;
}

char *topology_export(const struct topology *topology)
{
    char *buffer = NULL;
    int length = 0;
    if (hwloc_topology_export_xmlbuffer(topology->hwloc, &buffer, &length, 0) < 0)
        return xstrdup("");
    char *text = xstrdup(buffer);
    hwloc_free_xmlbuffer(topology->hwloc, buffer);
    return text;
}

char *topology_export_for_ranks(const struct topology *topology)
{
    struct topology copy = {0};
    if (!topology_is_real(topology) || hwloc_topology_dup(&copy.hwloc, topology->hwloc) < 0)
        return NULL;
    hwloc_topology_allow(copy.hwloc, NULL, NULL, HWLOC_ALLOW_FLAG_ALL);
    char *text = topology_export(&copy);
    hwloc_topology_destroy(copy.hwloc);
    return text;
}

hwloc_bitmap_t topology_objects_with(const struct topology *topology, hwloc_obj_type_t type,
                                     hwloc_const_bitmap_t cpus)
{
    hwloc_bitmap_t indexes = cpuset_create();
    for (hwloc_obj_t object = NULL;
         (object = hwloc_get_next_obj_by_type(topology->hwloc, type, object));)
        if (hwloc_bitmap_intersects(object->cpuset, cpus))
            cpuset_add(indexes, (int)object->logical_index);
    return indexes;
}

struct topology *topology_import(const char *text, struct error *error)
{
    struct topology *topology = load_text(text);
    if (!topology)
        error_set(error, "cannot read the topology that a host sent; use the same build of "
                         "htmpirun on every host");
    return topology;
}

void topology_destroy(struct topology *topology)
{
    if (!topology)
        return;
    machine_release(&topology->machine);
    hwloc_topology_destroy(topology->hwloc);
    free(topology);
}

const struct machine *topology_machine(const struct topology *topology)
{
    return &topology->machine;
}

bool topology_is_local(const struct topology *topology)
{
    return topology->local;
}

bool topology_is_real(const struct topology *topology)
{
    return topology->local && hwloc_topology_is_thissystem(topology->hwloc);
}

static hwloc_bitmap_t cpus_near_in_sysfs(const char *pci)
{
    AUTO_FREE char *list = file_read_line("/sys/bus/pci/devices/%s/local_cpulist", pci);
    hwloc_bitmap_t cpus = cpuset_parse(list);
    return cpus ? cpus : cpuset_create();
}

hwloc_bitmap_t topology_cpus_near(const struct topology *topology, const char *pci)
{
    if (!pci || pci[strspn(pci, "0123456789abcdef:.")] != '\0')
        return cpuset_create();
    hwloc_obj_t device = hwloc_get_pcidev_by_busidstring(topology->hwloc, pci);
    if (device)
        return cpuset_copy(hwloc_get_non_io_ancestor_obj(topology->hwloc, device)->cpuset);
    return topology->local ? cpus_near_in_sysfs(pci) : cpuset_create();
}

hwloc_bitmap_t topology_allowed_cpus(const struct topology *topology)
{
    return cpuset_copy(hwloc_topology_get_allowed_cpuset(topology->hwloc));
}

int topology_count_cores(const struct topology *topology, hwloc_const_bitmap_t cpus)
{
    AUTO_CPUSET hwloc_bitmap_t cores = cpuset_create();
    CPUSET_FOR_EACH (os_index, cpus) {
        const struct machine_cpu *cpu = machine_find_cpu(&topology->machine, os_index);
        if (cpu)
            cpuset_add(cores, cpu->core);
    }
    return hwloc_bitmap_weight(cores);
}

bool topology_is_confined(const struct topology *topology)
{
    return !hwloc_bitmap_isincluded(hwloc_topology_get_topology_cpuset(topology->hwloc),
                                    hwloc_topology_get_allowed_cpuset(topology->hwloc));
}
