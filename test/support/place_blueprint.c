/* Writes the hwloc XML of a made-up machine, so that the planner's tests need no real one. */
#include "place_blueprint.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "topo/cpuset.h"

enum level { MACHINE, PACKAGE, DOMAIN, CACHE, CORE, LEVELS };

struct writer {
    struct blueprint plan;
    int cores_in[LEVELS]; /* one object of each level */
    int domain_count;
    struct strbuf text;
};

static char *format_pci(int domain, int index)
{
    return xformat("%04x:%02x:00.0", domain / 8, domain % 8 * 32 + 1 + index);
}

static int domain_distance(const struct blueprint *plan, int from, int to)
{
    const int apart = abs(from / plan->domains - to / plan->domains);
    if (apart == 0)
        return from == to ? 10 : 12;
    return 20 + 10 * (plan->ring ? MIN(apart, plan->packages - apart) : 1);
}

static bool is_online(const struct writer *writer, int core)
{
    return core % writer->cores_in[DOMAIN] == 0 || !(writer->plan.offline >> (core % 32) & 1);
}

static void add_core_cpus(const struct writer *writer, int core, hwloc_bitmap_t cpus)
{
    for (int thread = 0; thread < writer->plan.threads && is_online(writer, core); thread++)
        cpuset_add(cpus, thread * writer->cores_in[MACHINE] + core);
}

static void add_set(struct writer *writer, const char *name, hwloc_const_bitmap_t set)
{
    AUTO_FREE char *text = NULL;
    hwloc_bitmap_asprintf(&text, set);
    strbuf_addf(&writer->text, " %s=\"%s\"", name, text);
}

static void open_object(struct writer *writer, const char *type, int os_index,
                        hwloc_const_bitmap_t cpus, hwloc_const_bitmap_t nodes)
{
    strbuf_addf(&writer->text, "<object type=\"%s\" os_index=\"%d\"", type, os_index);
    add_set(writer, "cpuset", cpus);
    add_set(writer, "complete_cpuset", cpus);
    add_set(writer, "nodeset", nodes);
    add_set(writer, "complete_nodeset", nodes);
}

static void add_memory(struct writer *writer, int number, hwloc_const_bitmap_t cpus)
{
    AUTO_CPUSET hwloc_bitmap_t nodes = cpuset_create();
    cpuset_add(nodes, number);
    open_object(writer, "NUMANode", number, cpus, nodes);
    if (number >= writer->domain_count)
        strbuf_addf(&writer->text, " subtype=\"%s\"", writer->plan.extra_memory);
    strbuf_addf(&writer->text, " local_memory=\"%d\"/>\n",
                number == 0 && writer->plan.first_lacks_memory ? 0 : 1 << 30);
}

static void add_gpus(struct writer *writer, int domain, int first, int step)
{
    for (int i = first; i < writer->plan.gpus; i += step) {
        AUTO_FREE char *pci = format_pci(domain, i);
        strbuf_addf(&writer->text,
                    "<object type=\"PCIDev\" pci_busid=\"%s\" "
                    "pci_type=\"0302 [10de:0000] [10de:0000] 00\"/>\n",
                    pci);
    }
}

static void furnish_domain(struct writer *writer, int domain, hwloc_const_bitmap_t cpus)
{
    add_memory(writer, domain, cpus);
    if (writer->plan.extra_memory)
        add_memory(writer, writer->domain_count + domain, cpus);
    if (!writer->plan.gpus_on_caches)
        add_gpus(writer, domain, 0, 1);
}

static void add_cpus(struct writer *writer, hwloc_const_bitmap_t cpus, hwloc_const_bitmap_t nodes)
{
    AUTO_CPUSET hwloc_bitmap_t one = cpuset_create();
    CPUSET_FOR_EACH (cpu, cpus) {
        hwloc_bitmap_only(one, (unsigned)cpu);
        open_object(writer, "PU", cpu, one, nodes);
        strbuf_adds(&writer->text, "/>\n");
    }
}

static void add_object(struct writer *writer, enum level level, int first_core)
{
    static const char *const types[LEVELS] = {"Machine", "Package", "Group", "L3Cache", "Core"};
    const int end = first_core + writer->cores_in[level];
    AUTO_CPUSET hwloc_bitmap_t cpus = cpuset_create();
    AUTO_CPUSET hwloc_bitmap_t nodes = cpuset_create();
    for (int core = first_core; core < end; core++) {
        add_core_cpus(writer, core, cpus);
        cpuset_add(nodes, core / writer->cores_in[DOMAIN]);
        if (writer->plan.extra_memory)
            cpuset_add(nodes, writer->domain_count + core / writer->cores_in[DOMAIN]);
    }
    if (hwloc_bitmap_iszero(cpus))
        return;
    const int number = first_core / writer->cores_in[level];
    open_object(writer, types[level], number, cpus, nodes);
    strbuf_adds(&writer->text, level == CACHE ? " depth=\"3\" cache_type=\"0\">\n" : ">\n");
    if (level == DOMAIN)
        furnish_domain(writer, number, cpus);
    if (level == CACHE && writer->plan.gpus_on_caches)
        add_gpus(writer, number / writer->plan.caches, number % writer->plan.caches,
                 writer->plan.caches);
    if (level == CORE)
        add_cpus(writer, cpus, nodes);
    else
        for (int core = first_core; core < end; core += writer->cores_in[level + 1])
            add_object(writer, (enum level)(level + 1), core);
    strbuf_adds(&writer->text, "</object>\n");
}

static void add_distances(struct writer *writer)
{
    const int count = writer->domain_count;
    AUTO_STRBUF struct strbuf indexes = {0};
    AUTO_STRBUF struct strbuf values = {0};
    for (int from = 0; from < count; from++) {
        strbuf_addf(&indexes, "%d ", from);
        for (int to = 0; to < count; to++)
            strbuf_addf(&values, "%d ", domain_distance(&writer->plan, from, to));
    }
    strbuf_addf(&writer->text,
                "<distances2 type=\"NUMANode\" nbobjs=\"%d\" kind=\"5\" indexing=\"os\">\n"
                "<indexes length=\"%zu\">%s</indexes>\n<u64values length=\"%zu\">%s</u64values>\n"
                "</distances2>\n",
                count, indexes.length, indexes.data, values.length, values.data);
}

static void add_kind(struct writer *writer, bool fast)
{
    AUTO_CPUSET hwloc_bitmap_t cpus = cpuset_create();
    for (int core = 0; core < writer->cores_in[MACHINE]; core++)
        if ((core % writer->plan.cores >= writer->plan.slow_cores) == fast)
            add_core_cpus(writer, core, cpus);
    if (hwloc_bitmap_iszero(cpus))
        return;
    strbuf_adds(&writer->text, "<cpukind");
    add_set(writer, "cpuset", cpus);
    strbuf_addf(
        &writer->text,
        " forced_efficiency=\"%d\">\n<info name=\"FrequencyMaxMHz\" value=\"%d\"/>\n</cpukind>\n",
        fast, fast ? 4000 : 2500);
}

char *blueprint_xml(struct blueprint blueprint)
{
    struct writer writer = {.plan = blueprint, .cores_in[CORE] = 1};
    struct blueprint *plan = &writer.plan;
    int *const counts[LEVELS] = {&plan->packages, &plan->domains, &plan->caches, &plan->cores,
                                 &plan->threads};
    for (int level = CORE; level >= MACHINE; level--) {
        *counts[level] = MAX(*counts[level], 1);
        if (level < CORE)
            writer.cores_in[level] = *counts[level] * writer.cores_in[level + 1];
    }
    writer.domain_count = plan->packages * plan->domains;

    strbuf_adds(&writer.text,
                "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<topology version=\"2.0\">\n");
    add_object(&writer, MACHINE, 0);
    if (writer.domain_count > 1)
        add_distances(&writer);
    if (plan->slow_cores > 0 && HWLOC_API_VERSION >= 0x00020400) {
        add_kind(&writer, false);
        add_kind(&writer, true);
    }
    strbuf_adds(&writer.text, "</topology>\n");
    return strbuf_detach(&writer.text);
}

struct topology *blueprint_load(struct blueprint blueprint)
{
    struct error error;
    AUTO_FREE char *xml = blueprint_xml(blueprint);
    return xcheck(topology_import(xml, &error));
}

void blueprint_add_gpu(struct gpu_list *gpus, int domain, int index)
{
    AUTO_FREE char *id = xformat("GPU-%d.%d", domain, index);
    AUTO_FREE char *pci = format_pci(domain, index);
    gpu_list_add(gpus, id, pci, NULL);
}
