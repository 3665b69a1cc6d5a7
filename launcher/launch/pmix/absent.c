/* Stands for openpmix/ in a build that has not found PMIx's headers. */
#include "launch/pmix/openpmix.h"

static int refuse(struct error *error)
{
    return error_set(error, "this htmpirun was built without PMIx; rebuild it where the headers of "
                            "PMIx 4.2 to 6.x are installed, or use --launch mpirun");
}

int openpmix_load(const struct strvec *libraries, struct error *error)
{
    (void)libraries;
    return refuse(error);
}

int openpmix_open(const struct pmix_order *given, int upcalls, struct error *error)
{
    (void)given, (void)upcalls;
    return refuse(error);
}

int openpmix_register(const struct host_map *map, const struct world *world, struct error *error)
{
    (void)map, (void)world;
    return refuse(error);
}

int openpmix_admit(int world, int rank, struct strvec *changes, struct error *error)
{
    (void)world, (void)rank, (void)changes;
    return refuse(error);
}

void openpmix_finish(struct upcall *upcall, struct packet *answer)
{
    (void)upcall, (void)answer;
}

void openpmix_fetch(const struct packet *request)
{
    (void)request;
}

void openpmix_forget(int world)
{
    (void)world;
}

void openpmix_close(void)
{
}
