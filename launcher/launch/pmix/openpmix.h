/* OpenPMIx's server, behind the launcher's own types. Only the files in openpmix/ know the library,
 * and a build without its headers has absent.c in their place.
 *
 * There is one server to a process, which lasts as long as that does. */
#ifndef LAUNCH_PMIX_OPENPMIX_H
#define LAUNCH_PMIX_OPENPMIX_H

#include "launch/direct/packet.h"
#include "launch/pmix/order.h"

/* Something that the library asks or tells. */
struct upcall {
    bool is_news;
    struct rank_news news;
    struct packet
        packet; /* otherwise: a fence, a request for a rank's data, or the answer to one */

    /* Lets the library go on, and frees the upcall. `answer` is the packet that ends a fence or a
     * request, and otherwise NULL. */
    void (*finish)(struct upcall *upcall, const struct packet *answer);
};

/* Begins a step, whose order it borrows. The first call loads the library and starts its server.
 * The library's thread writes the address of each upcall to the pipe `upcalls`. */
int openpmix_open(const struct pmix_order *given, int upcalls, struct error *error);

/* Makes the step known, and its ranks on this host. */
int openpmix_register(const struct host_map *map, struct error *error);

/* Pushes the variables by which a rank finds the server. */
int openpmix_admit(int rank, struct strvec *changes, struct error *error);

/* Forgets a step that was registered. */
void openpmix_close(void);

/* Takes a PACKET_FETCH. The answer comes as an upcall. */
void openpmix_fetch(const struct packet *request);

#endif
