/* Showing a layout. Each function appends to `out`. */
#ifndef REPORT_REPORT_H
#define REPORT_REPORT_H

#include "base/strbuf.h"
#include "report/layout.h"

/* Pushes the job's notes and then the hosts', each of these once, after the hosts it is about. */
void report_notes(const struct layout *layout, struct strvec *notes);

void report_table(const struct layout *layout, struct strbuf *out);
void report_json(const struct layout *layout, struct strbuf *out);
int report_svg(const struct layout *layout, struct strbuf *out, struct error *error);

/* A rankfile for plain mpirun, with the hosts' real names. */
void report_rankfile(const struct layout *layout, struct strbuf *out);

#endif
