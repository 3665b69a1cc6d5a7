/* A host's processors, memory and devices, as far as placement needs them.
 *
 * Loading or importing one sets HWLOC_PLUGINS_PATH in the process's own environment and restores
 * it, so neither may be done while another thread runs. Loading a file also forks a child, and
 * waits for it. */
#ifndef TOPO_TOPOLOGY_H
#define TOPO_TOPOLOGY_H

#include <hwloc.h>
#include <stdbool.h>

#include "base/strbuf.h"

struct machine;
struct topology;

/* This machine, or the one that the hwloc XML file `xml_path` describes. This machine includes
 * the CPUs that the caller may not use, since other slots of the host may. */
struct topology *topology_load(const char *xml_path, struct error *error);

/* Appends the text of such a file, in the one form that hwloc's own parser takes. */
int topology_read_xml(const char *xml_path, struct strbuf *xml, struct error *error);

/* As text, for drawing it on another host. The caller frees the text. */
char *topology_export(const struct topology *topology);
struct topology *topology_import(const char *text, struct error *error);

/* The same for the ranks of this host, in which every CPU is allowed, since they may be in another
 * slot's cpuset. NULL unless topology_is_real(). */
char *topology_export_for_ranks(const struct topology *topology);

/* The indexes, by hwloc's logical numbers, of the objects of a type that have any of `cpus`. The
 * caller frees the set. */
hwloc_bitmap_t topology_objects_with(const struct topology *topology, hwloc_obj_type_t type,
                                     hwloc_const_bitmap_t cpus);

void topology_destroy(struct topology *topology);

/* Lives as long as the topology. */
const struct machine *topology_machine(const struct topology *topology);

/* False for a topology that came from a file or a text. */
bool topology_is_local(const struct topology *topology);

/* Whether its CPUs are those that this kernel runs on. hwloc's variables can put a made-up machine
 * in the place of the local one. */
bool topology_is_real(const struct topology *topology);

/* The CPUs next to the device at a PCI address; none if `pci` is NULL or names no device. The
 * caller frees the set. */
hwloc_bitmap_t topology_cpus_near(const struct topology *topology, const char *pci);

/* The CPUs that a job may use on the machine of an XML file. The caller frees the set. */
hwloc_bitmap_t topology_allowed_cpus(const struct topology *topology);

/* How many physical cores have a CPU in `cpus`. */
int topology_count_cores(const struct topology *topology, hwloc_const_bitmap_t cpus);

/* Whether a cpuset keeps the caller off some of the machine's CPUs. */
bool topology_is_confined(const struct topology *topology);

#endif
