/* Their wire format. */
#include "files/messages.h"

#include "files/live/mount.h"

void survey_order_wire(struct wire *wire, struct survey_order *order)
{
    wire_optional_string(wire, &order->mark);
    wire_string(wire, &order->leader_path);
    wire_string(wire, &order->leader_id);
    outputs_wire(wire, &order->outputs);
}

void survey_order_release(struct survey_order *order)
{
    free(order->mark);
    free(order->leader_path);
    free(order->leader_id);
    outputs_release(&order->outputs);
}

void survey_wire(struct wire *wire, struct survey *survey)
{
    wire_int(wire, &survey->owner);
    wire_bool(wire, &survey->reaches_leader);
    wire_bool(wire, &survey->is_separate);
    wire_bool(wire, &survey->has_made);
    wire_optional_string(wire, &survey->own_files);
    wire_strvec(wire, &survey->islands);
    wire_strvec(wire, &survey->own_outputs);
}

void survey_release(struct survey *survey)
{
    free(survey->own_files);
    strvec_release(&survey->islands);
    strvec_release(&survey->filled);
    strvec_release(&survey->own_outputs);
}

void call_order_wire(struct wire *wire, struct call_order *order)
{
    wire_string(wire, &order->address);
    wire_range(wire, &order->port, 0, UINT16_MAX);
}

void mount_order_wire(struct wire *wire, struct mount_order *order)
{
    wire_string(wire, &order->path);
    wire_range(wire, &order->ways[0], MOUNT_NONE, MOUNT_BY_FUSERMOUNT);
    wire_range(wire, &order->ways[1], MOUNT_NONE, MOUNT_BY_FUSERMOUNT);
    wire_int(wire, &order->user_namespace);
    wire_bool(wire, &order->have_one_source);
    wire_bool(wire, &order->is_resumed);
}

void mount_result_wire(struct wire *wire, struct mount_result *result)
{
    wire_range(wire, &result->way, MOUNT_NONE, MOUNT_BY_FUSERMOUNT);
    wire_int(wire, &result->relay);
    wire_bool(wire, &result->can_write_maps);
    wire_optional_string(wire, &result->reason);
}
