/* Contact files, as HTCondor's sshd.sh writes them: "node host port user directory stamp". */
#ifndef CONDOR_CONTACT_H
#define CONDOR_CONTACT_H

#include "base/strbuf.h"

struct contact {
    int node;
    char *host; /* in lower case */
    int port;   /* 0 where no sshd runs */
    char *user;
    char *directory;
    long long stamp; /* the run's start, as from time(); 0 where old releases wrote none */
};

/* Start it as {0}. Once read, items[i] is node i. */
struct contact_list {
    struct contact *items;
    size_t count;
};

/* Keeps the newest run's lines. Errors name the file and line, and give STATUS_USAGE. */
int contact_list_parse(struct contact_list *list, const char *file_name, const char *text,
                       size_t length, struct error *error);
int contact_list_read(struct contact_list *list, const char *path, struct error *error);
void contact_list_release(struct contact_list *list);

/* Appends one line. */
void contact_format(const struct contact *contact, struct strbuf *out);

#endif
