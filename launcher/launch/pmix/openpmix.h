/* OpenPMIx's server, behind the launcher's own types. Only the files in openpmix/ know the library,
 * and a build without its headers has absent.c in their place.
 *
 * There is one server to a process, which lasts as long as that does. */
#ifndef LAUNCH_PMIX_OPENPMIX_H
#define LAUNCH_PMIX_OPENPMIX_H

#include "launch/direct/packet.h"
#include "launch/direct/world.h"
#include "launch/pmix/order.h"

/* Something that the library asks or tells. */
struct upcall {
    bool is_news;
    struct rank_news news;
    int address;          /* of the process that the news is about; or -1 if its world has gone */
    struct packet packet; /* otherwise: a fence, a request, or the answer to one */
};

/* Whether one of the libraries can be loaded, or the build carries its own. */
int openpmix_load(const struct strvec *libraries, struct error *error);

/* Begins a step, whose order it borrows. The first call loads the library and starts its server.
 * The library's thread writes the address of each upcall to the pipe `upcalls`. */
int openpmix_open(const struct pmix_order *given, int upcalls, struct error *error);

/* Makes a world known, and its processes on this host. `world` is NULL for the step's ranks. */
int openpmix_register(const struct host_map *map, const struct world *world, struct error *error);

/* Pushes the variables by which a process finds the server. */
int openpmix_admit(int world, int rank, struct strvec *changes, struct error *error);

/* These forget a spawned world, and all of a step that was registered. */
void openpmix_forget(int world);
void openpmix_close(void);

/* Lets the library go on, and frees the upcall. `answer` is the packet that ends a fence or a
 * request, which this takes over and leaves empty; otherwise NULL. */
void openpmix_finish(struct upcall *upcall, struct packet *answer);

/* Takes a PACKET_FETCH. The answer comes as an upcall. */
void openpmix_fetch(const struct packet *request);

#endif
