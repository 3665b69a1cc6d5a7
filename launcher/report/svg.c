/* The plan as a picture: each host with its packages, NUMA nodes, cores and GPUs, coloured by rank.
 *
 * A function that draws takes the area that it may use and returns the height that it did. A box
 * lies beneath its contents but depends on their height, so they go to a buffer of their own. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/text.h"
#include "report/common.h"
#include "report/report.h"
#include "topo/cpuset.h"
#include "topo/machine.h"

enum {
    PAGE_WIDTH = 1000,
    PAD = 8,
    LINE = 18, /* of text */
    LETTER_WIDTH = 7,
    CELL_WIDTH = 24,
    CELL_HEIGHT = 18,
    CORE_GAP = 2,
    CACHE_GAP = 8,
    GPU_WIDTH = 220,
    GPU_HEIGHT = 22,
    NOBODY = -1,
};

static const char style[] =
    "<style>text{font:12px sans-serif;fill:#222}.title{font-size:14px;font-weight:bold}"
    ".rank{font-size:10px;text-anchor:middle}.number{font-size:8px;text-anchor:middle;fill:#666}"
    ".host{fill:#fff;stroke:#888}.package{fill:#e6e9ed}.numa{fill:#fff;stroke:#c3c8cf}"
    ".cpu{stroke:#777;stroke-width:.6}.gpu{stroke:#444}.gpu-name{font-size:11px}</style>\n";

/* Light enough for black text, and each unlike the next. */
static const char *const colours[] = {"#7db9e8", "#ffb55a", "#8bd38b", "#f98b8b",
                                      "#c5a3e0", "#f2e35e", "#6fd6cf", "#f7a8d8",
                                      "#c4a484", "#b5d95b", "#9fa8f2", "#ffcfb0"};
static const char unused_colour[] = "#ffffff";
static const char outside_colour[] = "#cfcfcf";

struct area {
    int x;
    int y;
    int width;
};

/* The ranks on a CPU or a GPU. */
struct users {
    int first;
    int last;
    int count;
};

struct card {
    const struct gpu *gpu;
    int numa;
    struct users users;
};

struct scene {
    const struct machine *machine;
    hwloc_bitmap_t allowed;
    struct users *cpus;
    struct card *cards;
    size_t card_count;
};

void report_svg_text(struct strbuf *out, int x, int y, const char *class, const char *text)
{
    AUTO_FREE char *printable = report_printable(text);
    strbuf_addf(out, "<text x=\"%d\" y=\"%d\" class=\"%s\">", x, y, class);
    for (const char *next = printable; *next; next++) {
        if (strchr("<>&\"'", *next))
            strbuf_addf(out, "&#%d;", *next);
        else
            strbuf_addc(out, *next);
    }
    strbuf_adds(out, "</text>\n");
}

static void add_rect(struct strbuf *out, struct area area, int height, const char *class,
                     const char *colour)
{
    strbuf_addf(out, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" rx=\"2\" class=\"%s\"",
                area.x, area.y, area.width, height, class);
    strbuf_addf(out, colour ? " fill=\"%s\"/>\n" : "%s/>\n", colour ? colour : "");
}

static struct area inside(struct area box)
{
    return (struct area){box.x + PAD, box.y + LINE + PAD, box.width - 2 * PAD};
}

static int draw_box(struct strbuf *out, struct area box, const char *class, const char *title,
                    const struct strbuf *contents, int contents_height)
{
    const int height = LINE + PAD + contents_height;
    add_rect(out, box, height, class, NULL);
    report_svg_text(out, box.x + PAD, box.y + LINE, text_equal(class, "host") ? "title" : "label",
                    title);
    strbuf_adds(out, strbuf_text(contents));
    return height + PAD;
}

static const char *colour_of(struct users users)
{
    return users.count > 0 ? colours[(size_t)users.first % LENGTH(colours)] : unused_colour;
}

static void draw_core(struct strbuf *out, const struct scene *scene,
                      const struct machine_core *core, struct area cell)
{
    for (int cpu = core->first_cpu; cpu < core->first_cpu + core->cpu_count; cpu++) {
        const struct users users = scene->cpus[cpu];
        const bool allowed = cpuset_has(scene->allowed, scene->machine->cpus[cpu].os_index);
        AUTO_FREE char *label = xformat("%d%s", users.first, users.count > 1 ? "+" : "");
        add_rect(out, cell, CELL_HEIGHT, "cpu", allowed ? colour_of(users) : outside_colour);
        if (users.count > 0)
            report_svg_text(out, cell.x + CELL_WIDTH / 2, cell.y + 13, "rank", label);
        cell.y += CELL_HEIGHT;
    }
    AUTO_FREE char *number = xformat("%d", scene->machine->cpus[core->first_cpu].os_index);
    report_svg_text(out, cell.x + CELL_WIDTH / 2, cell.y + 9, "number", number);
}

/* Things set side by side, like words, in as many lines as they need. */
struct flow {
    struct area area;
    int x;
    int y;
    int line_height;
};

static void flow_need(struct flow *flow, int width)
{
    if (flow->x > 0 && flow->x + width > flow->area.width)
        *flow = (struct flow){.area = flow->area, .y = flow->y + flow->line_height};
}

static struct area flow_place(struct flow *flow, int width, int height, int gap)
{
    flow_need(flow, width);
    const struct area place = {flow->area.x + flow->x, flow->area.y + flow->y, width};
    flow->x += width + gap;
    flow->line_height = MAX(flow->line_height, height);
    return place;
}

static int draw_cores(struct strbuf *out, const struct scene *scene,
                      const struct machine_domain *domain, struct area area)
{
    struct flow flow = {.area = area};
    for (int i = 0; i < domain->cache_count; i++) {
        const struct machine_cache *cache = &scene->machine->caches[domain->first_cache + i];
        flow_need(&flow, cache->core_count * (CELL_WIDTH + CORE_GAP) - CORE_GAP);
        for (int j = 0; j < cache->core_count; j++) {
            const struct machine_core *core = &scene->machine->cores[cache->first_core + j];
            const int height = core->cpu_count * CELL_HEIGHT + 15;
            if (core->cpu_count > 0)
                draw_core(out, scene, core, flow_place(&flow, CELL_WIDTH, height, CORE_GAP));
        }
        flow.x += CACHE_GAP;
    }
    return flow.y + flow.line_height;
}

static char *name_users(struct users users)
{
    if (users.count == 1)
        return xformat("rank %d", users.first);
    if (users.last - users.first + 1 == users.count)
        return xformat("ranks %d-%d", users.first, users.last);
    return xformat("rank %d +%d", users.first, users.count - 1);
}

static void draw_card(struct strbuf *out, const struct card *card, struct area place)
{
    const char *id = card->gpu->id ? card->gpu->id : "";
    AUTO_FREE char *users = name_users(card->users);
    AUTO_FREE char *label = xformat("%s%.12s%s: %s", text_after(id, "GPU") ? "" : "GPU ", id,
                                    strlen(id) > 12 ? "\u2026" : "", users);
    add_rect(out, place, GPU_HEIGHT, "gpu", colour_of(card->users));
    report_svg_text(out, place.x + PAD, place.y + 15, "gpu-name", label);
}

/* The GPUs of a NUMA node, or with NOBODY those of none. */
static int draw_cards(struct strbuf *out, const struct scene *scene, int numa, struct area area)
{
    struct flow flow = {.area = area};
    for (size_t i = 0; i < scene->card_count; i++)
        if (scene->cards[i].numa == numa)
            draw_card(out, &scene->cards[i], flow_place(&flow, GPU_WIDTH, GPU_HEIGHT + PAD, PAD));
    return flow.y + flow.line_height;
}

static struct area below(struct area area, int height)
{
    return (struct area){area.x, area.y + height, area.width};
}

static int draw_domain(struct strbuf *out, const struct scene *scene,
                       const struct machine_domain *domain, struct area box)
{
    AUTO_STRBUF struct strbuf contents = {0};
    AUTO_FREE char *title = xformat("NUMA node %d", domain->os_index);
    int height = draw_cores(&contents, scene, domain, inside(box));
    height += draw_cards(&contents, scene, domain->os_index, below(inside(box), height));
    return draw_box(out, box, "numa", title, &contents, height);
}

static int draw_package(struct strbuf *out, const struct scene *scene, int package, struct area box)
{
    AUTO_STRBUF struct strbuf contents = {0};
    AUTO_FREE char *title = xformat("Package %d", package);
    int height = 0;
    for (int i = 0; i < scene->machine->domain_count; i++)
        if (scene->machine->domains[i].package == package)
            height += draw_domain(&contents, scene, &scene->machine->domains[i],
                                  below(inside(box), height));
    return height > 0 ? draw_box(out, box, "package", title, &contents, height) : 0;
}

static int draw_packages(struct strbuf *out, const struct scene *scene, struct area area)
{
    const int count = scene->machine->package_count;
    const int width = count > 1 ? (area.width - PAD) / 2 : area.width;
    struct flow flow = {.area = area};
    for (int package = 0; package < count; package++) {
        const int height = draw_package(out, scene, package, flow_place(&flow, width, 0, PAD));
        flow.line_height = MAX(flow.line_height, height);
    }
    return flow.y + flow.line_height;
}

static void add_user(struct users *users, int rank)
{
    if (users->count++ == 0)
        users->first = rank;
    users->last = rank;
}

static struct card *find_card(struct scene *scene, const struct gpu *gpu, int numa)
{
    for (size_t i = 0; i < scene->card_count; i++)
        if (text_equal(scene->cards[i].gpu->id, gpu->id) &&
            text_equal(scene->cards[i].gpu->pci, gpu->pci))
            return &scene->cards[i];
    scene->cards = xreallocarray(scene->cards, scene->card_count + 1, sizeof *scene->cards);
    scene->cards[scene->card_count] = (struct card){.gpu = gpu, .numa = numa};
    return &scene->cards[scene->card_count++];
}

static void add_rank(struct scene *scene, const struct layout_host *host, size_t index)
{
    const struct rank_plan *rank = &host->plan.ranks[index];
    const struct plan_node *node = report_node_of(host, rank);
    const int number = layout_rank(host, index);
    CPUSET_FOR_EACH (os_index, rank->cpus) {
        const struct machine_cpu *cpu = machine_find_cpu(scene->machine, os_index);
        if (cpu)
            add_user(&scene->cpus[cpu - scene->machine->cpus], number);
    }
    for (size_t i = 0; i < rank->gpu_count; i++)
        add_user(&find_card(scene, report_gpu_of(node, rank, i), rank->gpu_numa[i])->users, number);
}

static int draw_host(struct strbuf *out, const struct layout_host *host,
                     const struct machine *machine, struct area box)
{
    AUTO_CPUSET hwloc_bitmap_t allowed = cpuset_create();
    AUTO_FREE struct users *cpus = xcalloc((size_t)machine->cpu_count, sizeof *cpus);
    struct scene scene = {.machine = machine, .allowed = allowed, .cpus = cpus};
    for (size_t i = 0; i < host->node_count; i++)
        hwloc_bitmap_or(allowed, allowed, host->nodes[i].mask);
    for (size_t i = 0; i < host->plan.count; i++)
        add_rank(&scene, host, i);

    AUTO_STRBUF struct strbuf contents = {0};
    AUTO_FREE char *title =
        xformat("%s: %zu rank%s in %zu node%s", host->name, host->plan.count,
                plural((long)host->plan.count), host->node_count, plural((long)host->node_count));
    int height = draw_packages(&contents, &scene, inside(box));
    height += draw_cards(&contents, &scene, NOBODY, below(inside(box), height));
    free(scene.cards);
    return draw_box(out, box, "host", title, &contents, height);
}

static int draw_paragraph(struct strbuf *out, const char *text, struct area area)
{
    AUTO_STRVEC struct strvec words = {0};
    strvec_split(&words, text, " ");
    int height = 0;
    for (size_t i = 0; i < words.count;) {
        AUTO_STRBUF struct strbuf line = {0};
        strbuf_adds(&line, words.items[i++]);
        while (i < words.count &&
               (int)(line.length + strlen(words.items[i])) < area.width / LETTER_WIDTH)
            strbuf_addf(&line, " %s", words.items[i++]);
        height += LINE;
        report_svg_text(out, area.x, area.y + height - 4, "label", strbuf_text(&line));
    }
    return height;
}

static int draw_footer(struct strbuf *out, const struct layout *layout, struct area area)
{
    AUTO_STRVEC struct strvec notes = {0};
    report_notes(layout, &notes);
    int height =
        draw_paragraph(out,
                       "A column is a core, above the number of its first CPU; a cell is a "
                       "CPU, with its rank (+ if shared). White: unused. Grey: not allowed.",
                       area);
    for (size_t i = 0; i < notes.count; i++) {
        AUTO_FREE char *text = xformat("Note: %s.", notes.items[i]);
        height += draw_paragraph(out, text, below(area, height));
    }
    return height;
}

int report_svg(const struct layout *layout, struct strbuf *out, struct error *error)
{
    AUTO_STRBUF struct strbuf body = {0};
    struct area page = {PAD, PAD, PAGE_WIDTH - 2 * PAD};
    for (size_t i = 0; i < layout->host_count; i++) {
        const struct layout_host *host = &layout->hosts[i];
        struct topology *topology = topology_import(host->topology ? host->topology : "", error);
        if (!topology)
            return error_set(error, "cannot draw %s: %s", host->name, error->text);
        page.y += draw_host(&body, host, topology_machine(topology), page);
        topology_destroy(topology);
    }
    const int height = page.y + draw_footer(&body, layout, page) + PAD;
    strbuf_addf(out,
                "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
                "viewBox=\"0 0 %d %d\">\n%s<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
                "%s</svg>\n",
                PAGE_WIDTH, height, PAGE_WIDTH, height, style, strbuf_text(&body));
    return 0;
}
