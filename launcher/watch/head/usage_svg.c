/* --usage-svg: for each step, two maps of ranks against time, one for CPU and one for memory. The
 * darker, the more. */
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/text.h"
#include "report/common.h"
#include "watch/head/words.h"

enum {
    MOST_STEPS = 12,
    MOST_ROWS = 128, /* with more ranks, a row shows the highest of several */
    COLUMNS = 105,
    COLUMN_WIDTH = 4,
    MAP_WIDTH = COLUMNS * COLUMN_WIDTH,
    MAP_HEIGHT = 384, /* at most */
    LABEL_WIDTH = 76,
    PAGE_WIDTH = 2 * (LABEL_WIDTH + MAP_WIDTH) + 48,
    LINE = 18,
    KEY_WIDTH = 14,
    SHADES = 8,
    NO_SHADE = -1,
    MOST_TICKS = 7,
    TICK_LENGTH = 4,
    SHORTEST_MS = 100,          /* the kernel counts time too coarsely for less */
    LEAST_TOP_BYTES = 64 << 20, /* so that small ranks are pale */
};

static const char style[] =
    "<style>text{font:12px sans-serif;fill:#222}.title{font-size:14px;font-weight:bold}"
    ".end{text-anchor:end}.middle{text-anchor:middle}rect{shape-rendering:crispEdges}"
    "path{shape-rendering:crispEdges}.frame{fill:none;stroke:#888}.gap{stroke:#fff}</style>\n";

struct map {
    const char *title;
    int hue;
    char *top_label;

    /* The figure between two points, from 0 to 1. */
    double (*measure)(const struct map *map, const struct rank_usage *rank, size_t point);
    uint64_t top_bytes;
    int x;
    int y;
};

static double measure_cpu(const struct map *map, const struct rank_usage *rank, size_t point)
{
    const struct usage_point *now = &rank->history[point];
    while (point > 0 && now->ms - rank->history[point - 1].ms < SHORTEST_MS)
        point--;
    const struct usage_point before = point ? rank->history[point - 1] : (struct usage_point){0};
    (void)map;
    return (double)(now->cpu_ms - before.cpu_ms) / (double)MAX(now->ms - before.ms, 1) /
           rank->threads;
}

static double measure_memory(const struct map *map, const struct rank_usage *rank, size_t point)
{
    return (double)rank->history[point].bytes / (double)MAX(map->top_bytes, 1);
}

static void add_cell(struct strbuf *out, const struct map *map, int shade, const int box[4])
{
    strbuf_addf(out,
                "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"hsl(%d,70%%,%d%%)\"/>\n",
                box[0], box[1], box[2], box[3], map->hue, 94 - 9 * shade);
}

static void raise_shades(int *shades, const struct map *map, const struct rank_usage *rank,
                         double seconds)
{
    size_t point = 0;
    for (int column = 0; column < COLUMNS; column++) {
        const double ms = (column + 0.5) / COLUMNS * seconds * 1000;
        while (point < rank->point_count && (double)rank->history[point].ms < ms)
            point++;
        if (point == rank->point_count)
            return;
        const int shade = (int)lround(fmin(map->measure(map, rank, point), 1) * (SHADES - 1));
        shades[column] = MAX(shades[column], shade);
    }
}

static void draw_row(struct strbuf *out, const struct map *map, const int *shades, int y,
                     int height)
{
    for (int first = 0, end = 0; first < COLUMNS; first = end) {
        while (end < COLUMNS && shades[end] == shades[first])
            end++;
        if (shades[first] != NO_SHADE)
            add_cell(
                out, map, shades[first],
                (int[]){map->x + first * COLUMN_WIDTH, y, (end - first) * COLUMN_WIDTH, height});
    }
}

static void draw_key(struct strbuf *out, const struct map *map)
{
    const int x = map->x + MAP_WIDTH - LABEL_WIDTH - SHADES * KEY_WIDTH;
    const int y = map->y - LINE / 3;
    report_svg_text(out, map->x, y, "label", map->title);
    report_svg_text(out, x - 4, y, "end", "0");
    for (int shade = 0; shade < SHADES; shade++)
        add_cell(out, map, shade, (int[]){x + shade * KEY_WIDTH, y - 10, KEY_WIDTH, 11});
    report_svg_text(out, x + SHADES * KEY_WIDTH + 4, y, "label", map->top_label);
}

/* The least of 1, 2, 5, 10, 20 and so on, times `unit`, that is at least `least`. */
static double round_up(double least, double unit)
{
    for (int i = 0; unit < least; i++)
        unit *= i % 3 == 1 ? 2.5 : 2;
    return unit;
}

static void draw_time_axis(struct strbuf *out, const struct map *map, int height, double seconds)
{
    const double least = seconds / MOST_TICKS;
    const double unit = least > 20 * 60 ? 3600 : least > 20 ? 60 : 1;
    const char *name = unit > 60 ? "h" : unit > 1 ? "min" : "s";
    const double step = round_up(least, unit > 1 ? unit : 0.001);
    strbuf_addf(out, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" class=\"frame\"/>\n",
                map->x, map->y, MAP_WIDTH, height);
    for (int i = 0; i * step < seconds; i++) {
        const int x = map->x + (int)lround(i * step / seconds * MAP_WIDTH);
        AUTO_FREE char *time = xformat("%g %s", i * step / unit, name);
        strbuf_addf(out, "<path d=\"M%d %dv%d\" class=\"frame\"/>\n", x, map->y + height,
                    TICK_LENGTH);
        report_svg_text(out, x, map->y + height + LINE - 1, "middle", time);
    }
}

static void draw_rank_label(struct strbuf *out, const struct map *map, int rank, int y)
{
    AUTO_FREE char *label = rank == SPAWNED_RANKS ? xstrdup("spawned") : xformat("rank %d", rank);
    strbuf_addf(out, "<path d=\"M%d %dh-%d\" class=\"frame\"/>\n", map->x, y, TICK_LENGTH);
    report_svg_text(out, map->x - TICK_LENGTH - 2, y + 4, "end", label);
}

/* Returns its height. */
static int draw_map(struct strbuf *out, const struct map *map, const struct rank_row *ranks,
                    size_t count, double seconds)
{
    const size_t ranks_per_row = howmany(count, MOST_ROWS);
    const int rows = (int)howmany(count, ranks_per_row);
    const int height = MIN(MAP_HEIGHT / rows, LINE);
    const int rows_per_label = (int)round_up((LINE - 2.0) / height, 1);
    for (int row = 0; row < rows; row++) {
        const struct rank_row *first = ranks + (size_t)row * ranks_per_row;
        int shades[COLUMNS];
        for (int column = 0; column < COLUMNS; column++)
            shades[column] = NO_SHADE;
        for (const struct rank_row *rank = first; rank < MIN(first + ranks_per_row, ranks + count);
             rank++)
            raise_shades(shades, map, rank->usage, seconds);
        draw_row(out, map, shades, map->y + row * height, height);
        if (row > 0 && height >= LINE / 2)
            strbuf_addf(out, "<path d=\"M%d %dh%d\" class=\"gap\"/>\n", map->x,
                        map->y + row * height, MAP_WIDTH);
        if (row % rows_per_label == 0)
            draw_rank_label(out, map, first->usage->rank, map->y + row * height + height / 2);
    }
    draw_key(out, map);
    draw_time_axis(out, map, rows * height, seconds);
    return rows * height;
}

/* Returns its height. */
static int draw_step(struct strbuf *out, const struct step_usage *step, int y)
{
    size_t count = 0;
    AUTO_FREE struct rank_row *ranks = step_usage_list_ranks(step, true, &count);
    const struct totals totals = totals_of_step(step);
    uint64_t top_bytes = LEAST_TOP_BYTES;
    for (size_t i = 0; i < count; i++)
        top_bytes = MAX(top_bytes, ranks[i].usage->peak_bytes);
    AUTO_FREE char *name = words_for_step(step);
    AUTO_FREE char *peak = words_for_memory(totals.peak_bytes, totals.fullest);
    AUTO_FREE char *time = words_for_seconds(step->seconds);
    AUTO_FREE char *title = xformat(
        "%s: %d rank%s, %s, CPU efficiency %.0f%%, peak memory of a node %s", name,
        step->rank_count, plural(step->rank_count), time, 100 * totals_efficiency(&totals), peak);
    AUTO_FREE char *all = xstrdup("100%");
    AUTO_FREE char *top = words_for_memory(top_bytes, NULL);
    const struct map maps[] = {
        {"Use of its CPUs", 212, all, measure_cpu, 0, LABEL_WIDTH + 8, y + 3 * LINE - 6},
        {"Memory", 22, top, measure_memory, top_bytes, PAGE_WIDTH - MAP_WIDTH - 24,
         y + 3 * LINE - 6}};
    int height = 0;
    report_svg_text(out, 8, y + LINE, "title", title);
    for (size_t i = 0; i < LENGTH(maps) && count > 0; i++)
        height = draw_map(out, &maps[i], ranks, count, step->seconds);
    return height + 4 * LINE + 10;
}

void usage_write_svg(const struct usage_report *report, struct strbuf *out)
{
    AUTO_STRBUF struct strbuf body = {0};
    size_t count = 0;
    AUTO_FREE const struct step_usage **steps = usage_report_longest(report, MOST_STEPS, &count);
    AUTO_FREE char *note = count > 0
                               ? xformat("Those are the longest of %zu steps.", report->step_count)
                               : xstrdup("No step has run.");
    int y = 4;
    for (size_t i = 0; i < count; i++)
        y += draw_step(&body, steps[i], y);
    if (count == 0 || count < report->step_count) {
        report_svg_text(&body, 8, y + LINE, "label", note);
        y += 2 * LINE;
    }
    strbuf_addf(out,
                "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
                "viewBox=\"0 0 %d %d\">\n%s<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
                "%s</svg>\n",
                PAGE_WIDTH, y, PAGE_WIDTH, y, style, strbuf_text(&body));
}
