/* Finding what has changed in a working directory. */
#ifndef FILES_SCAN_H
#define FILES_SCAN_H

#include "files/folder.h"

struct scan_order {
    int move;       /* 0 for the first scan, which finds no changes */
    bool by_script; /* so a change ends any contest */
    bool is_last;   /* so the outputs that --setup has made become pending */
};

void scan_order_wire(struct wire *wire, struct scan_order *order);

/* Brings the manifest up to date, and marks what has changed as pending. */
int scan_folder(struct folder *folder, const struct scan_order *order, struct error *error);

/* After the first scan: takes all that --setup has not touched for a change of `move`. */
void scan_offer_all(struct folder *folder, int move);

/* Sleeps, for a few milliseconds at most, until a file that is changed again gets a later time than
 * `ctime`. */
void scan_outlast(uint64_t ctime);

#endif
