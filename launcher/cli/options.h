/* The command line and the HTMPI_ variables. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "mpi/transport.h"
#include "net/socket.h"
#include "place/request.h"

enum gpu_visibility { VISIBILITY_DEFAULT, VISIBILITY_OWN, VISIBILITY_ALL };

enum container { CONTAINER_AUTO, CONTAINER_YES, CONTAINER_NO };

enum launch { LAUNCH_AUTO, LAUNCH_MPIRUN, LAUNCH_DIRECT };

enum files { FILES_AUTO, FILES_END, FILES_OFF };

struct options {
    struct request request;
    enum gpu_visibility gpu_visibility;
    enum gpu_naming gpu_ids;
    enum gpudirect gpudirect;
    struct strvec resources; /* "TAG=VARIABLE" */

    enum mpi_kind mpi;
    char *mpi_prefix;
    enum launch launch;
    struct strvec mca;     /* "KEY=VALUE" */
    struct strvec exports; /* "NAME" or "NAME=VALUE" */
    struct strvec mpirun_arguments;

    enum container container;

    bool label;
    char *rank_output;
    bool no_pty;
    bool keep_going;

    char *setup;
    char *script;
    char *wdir;
    enum files files;
    char *network;
    struct port_range ports;
    char *contact_file;
    char *rsh;
    int start_timeout;
    int peer_timeout;
    int grace;

    bool report;
    bool json;
    char *svg;
    char *rankfile_out;
    bool dry_run;
    bool check;
    bool help;
    bool version;

    char *topology;
    int cpus;
    char *cpu_list;
    char *gpus;

    struct strvec program; /* with its arguments */

    /* All that was set, in order. This is the form in which options travel between launchers. */
    struct strvec words;
};

void options_init(struct options *options);
void options_release(struct options *options);

/* Reads the variables, and then `arguments`, which end with NULL. Errors give STATUS_USAGE. */
int options_parse(struct options *options, char *const *arguments, const struct strvec *env,
                  struct error *error);

/* Sets on top of `options` what another's words say. */
int options_add_words(struct options *options, const struct strvec *words, struct error *error);

/* Fails if an option was given that a step cannot change because it belongs to the whole job. */
int options_check_for_step(const struct options *options, struct error *error);

void options_remove_variables(struct strvec *env);

#endif
