/* Reads a step's GPUs once a second, in a worker that keeps NVML open. */
#ifndef WATCH_NODE_GPU_METER_H
#define WATCH_NODE_GPU_METER_H

#include "base/loop.h"
#include "watch/messages.h"

struct gpu_meter;

struct gpu_meter *gpu_meter_start(struct loop *loop, const struct gpu_list *gpus);

/* Puts in the devices of which there is a reading. Both accept NULL. */
void gpu_meter_read(const struct gpu_meter *meter, struct node_usage *usage);
void gpu_meter_destroy(struct gpu_meter *meter);

#endif
