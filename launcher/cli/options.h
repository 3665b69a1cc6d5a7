/* The options of a job or a step. cli/command_line.h reads them from what a user has typed. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "mpi/transport.h"
#include "net/socket.h"
#include "place/allocation.h"
#include "place/plan.h"
#include "proto/programs.h"

enum gpu_visibility { VISIBILITY_DEFAULT, VISIBILITY_OWN, VISIBILITY_ALL };

enum container { CONTAINER_AUTO, CONTAINER_YES, CONTAINER_NO };

enum launch { LAUNCH_AUTO, LAUNCH_MPIRUN, LAUNCH_DIRECT };

enum files { FILES_AUTO, FILES_LIVE, FILES_COPY, FILES_END, FILES_OFF };

enum spawn { SPAWN_AUTO, SPAWN_YES, SPAWN_NO };

struct time_signal {
    int signal; /* or 0 */
    int seconds;
};

struct options {
    struct request request;
    struct demand demand;
    enum bind_level bind_level;
    bool use_hwthreads;
    bool exact;
    bool overlap;
    char *nodes;
    char *hostfile;
    char *hosts; /* as for cli/host_list.h */
    enum spawn spawn;

    /* Facts about the command, for a step with one of mpirun's counts. */
    bool may_spawn;
    bool has_openmp;

    /* Facts about a line of mpirun's. */
    bool is_approximate;  /* htmpirun would carry it out only roughly */
    bool has_own_options; /* which the real one would not know; this does not travel */

    enum gpu_visibility gpu_visibility;
    enum gpu_naming gpu_ids;
    enum gpudirect gpudirect;
    struct strvec resources; /* "TAG=VARIABLE" */

    enum mpi_kind mpi;
    char *mpi_prefix;
    enum launch launch;
    bool pmi_fd;
    struct strvec mca;     /* "KEY=VALUE" */
    struct strvec exports; /* "NAME" or "NAME=VALUE" */
    struct strvec mpirun_arguments;

    enum container container;

    bool label;
    bool tag_output;
    char *rank_output;
    bool no_pty;
    bool keep_going;

    char *setup;
    char *script;
    char *wdir;
    enum files files;
    char *network;
    struct port_range ports;
    bool gang;
    char *contact_file;
    char *rsh;
    int start_timeout;
    int peer_timeout;
    int grace;
    int time;
    struct time_signal time_signal;
    int hang_timeout;

    bool usage;
    char *usage_json;
    char *usage_svg;

    char *job;
    bool status;
    bool stacks;
    bool follow;
    bool is_visitor; /* a step from outside, which inherits nothing that describes the job's own */
    bool is_remote_shell; /* a command of the script's ssh, which inherits still less */
    char *host_name;      /* that such a command is to see; or NULL */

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

    struct programs programs; /* under --script, at most one: the script's arguments */
    bool has_kept_colon;      /* among the arguments, that looks as if it began another program */

    /* All that was set, in order. This is the form in which options travel between launchers. */
    struct strvec words;
};

void options_init(struct options *options);
void options_release(struct options *options);

/* Reads the HTMPI_ variables, as one source. Errors give STATUS_USAGE. */
int options_read_variables(struct options *options, const struct strvec *env, struct error *error);

/* Sets one more of the last source's, from "name=value". `label` is how the user wrote it. */
int options_set(struct options *options, const char *word, const char *label, struct error *error);

/* Whether the last source has set that option. */
bool options_source_sets(const struct options *options, const char *name);

/* Sets on top of `options` what another's words say. */
int options_add_words(struct options *options, const struct strvec *words, struct error *error);

/* Fails if an option was given that a step cannot change because it belongs to the whole job. */
int options_check_for_step(const struct options *options, struct error *error);

/* Whether a step takes only what its ranks need, and not whole nodes. */
bool options_are_exact(const struct options *options);

/* Whether some report on usage is wanted. */
bool options_want_usage(const struct options *options);

/* Whether they ask about a running job, in place of running something. */
bool options_ask_about_job(const struct options *options);

void options_remove_variables(struct strvec *env);

#endif
