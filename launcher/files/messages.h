/* What the head and the nodes say about files. All is about the whole job, and each reply begins
 * with a struct error. */
#ifndef FILES_MESSAGES_H
#define FILES_MESSAGES_H

#include "condor/outputs.h"
#include "proto/messages.h"

enum files_message {
    /* From the head. */
    MSG_FILES_SURVEY = MSG_OF_FILES, /* struct survey_order -> struct survey */
    MSG_FILES_KEEP,                  /* struct call_order: start a keeper */
    MSG_FILES_MOUNT, /* struct call_order; struct mount_order -> struct mount_result */
    MSG_FILES_ENTER, /* bool: the mount; optional string: another folder -> string: its directory */
    MSG_FILES_LEAVE, /* bool: for a checkpoint; struct outputs -> int: the files that its starter
                        will send; strvec: those that node 0's must not */

    /* From a node's service, as the first on a new connection, with the node's number. */
    MSG_FILES_KEEPER_CALLS,
    MSG_FILES_RELAY_CALLS,
};

/* In place of a node's number. */
enum { THE_HEAD = -1 };

struct survey_order {
    char *mark;             /* a name by which nodes find out that they share a folder; or NULL */
    char *leader_path;      /* of the lowest node of its host and its user, or the head's */
    char *leader_id;        /* as in struct identity */
    struct outputs outputs; /* the head's */
};

/* Writing borrows everything. */
void survey_order_wire(struct wire *wire, struct survey_order *order);
void survey_order_release(struct survey_order *order);

struct survey {
    int owner; /* of its folder: the first of the nodes that share it to leave the mark */
    bool reaches_leader;
    bool is_separate;          /* it shares nothing, as its outputs go elsewhere or it works in / */
    bool has_made;             /* --setup or a wrapper has made a file there, or in TMPDIR */
    char *own_files;           /* what it has that must not be the others', in words; or NULL */
    struct strvec islands;     /* the folders at its top that --setup has filled */
    struct strvec own_outputs; /* which only it sends home */
    struct strvec filled; /* the islands, and a wrapper's such folders; it stays out of messages */
};

void survey_wire(struct wire *wire, struct survey *survey);
void survey_release(struct survey *survey);

/* Where the head listens. */
struct call_order {
    char *address;
    int port;
};

void call_order_wire(struct wire *wire, struct call_order *order);

struct mount_order {
    char *path;
    int ways[2];          /* enum mount_way, in the order in which they are tried */
    int user_namespace;   /* as in struct mount */
    bool have_one_source; /* these two as in struct own_copies */
    bool is_resumed;
};

void mount_order_wire(struct wire *wire, struct mount_order *order);

struct mount_result {
    int way;
    int relay; /* its name in /proc */
    bool can_write_maps;
    char *reason; /* why it has no way; or NULL */
};

void mount_result_wire(struct wire *wire, struct mount_result *result);

#endif
