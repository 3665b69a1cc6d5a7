/* What the library may ask of its host. */
#ifndef LAUNCH_PMIX_OPENPMIX_UPCALLS_H
#define LAUNCH_PMIX_OPENPMIX_UPCALLS_H

#include "launch/pmix/openpmix.h"
#include "launch/pmix/openpmix/library.h"

/* Returns the table for PMIx_server_init(). `pipe` is as for openpmix_open(). */
pmix_server_module_t *upcalls_open(int pipe);

/* An upcall, with the way back into the library. */
struct posted {
    struct upcall upcall;                        /* first, so that each can be cast to the other */
    void (*finish)(const struct posted *posted); /* calls `done`; NULL where there is none */
    union {
        pmix_op_cbfunc_t operation;
        pmix_modex_cbfunc_t modex;
        pmix_info_cbfunc_t group;
        pmix_lookup_cbfunc_t lookup;
        pmix_spawn_cbfunc_t spawn;
    } done;
    void *argument;
    struct packet answer; /* {0} where there is none */
};

/* Hands a copy to the main thread. */
pmix_status_t upcalls_post(struct posted posted);

/* The table's entries in dynamics.c. */
__typeof__(*(pmix_server_publish_fn_t)NULL) dynamics_publish;
__typeof__(*(pmix_server_lookup_fn_t)NULL) dynamics_look_up;
__typeof__(*(pmix_server_unpublish_fn_t)NULL) dynamics_unpublish;
__typeof__(*(pmix_server_connect_fn_t)NULL) dynamics_connect;
__typeof__(*(pmix_server_spawn_fn_t)NULL) dynamics_spawn;

#endif
