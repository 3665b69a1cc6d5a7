/* Bounds on what comes from outside, all far above real use. */
#ifndef BASE_LIMITS_H
#define BASE_LIMITS_H

enum {
    MAX_NODES = 100000,
    MAX_RANKS = 4000000,
    MAX_HOST_RANKS = 16384,
    MAX_CPUS = 16384, /* of a node, and threads of a rank */
    MAX_GPUS = 1024,  /* of a node */
    MAX_LINE_BYTES = 1 << 20,
    MAX_FILE_BYTES = 64 << 20,
    MAX_MESSAGE_BYTES = 16 << 20,
};

#endif
