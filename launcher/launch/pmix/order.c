/* Writes and reads a PMIx helper's order. */
#include "launch/pmix/order.h"

#include <stdlib.h>

#include "base/limits.h"

void pmix_order_wire(struct wire *wire, struct pmix_order *order)
{
    direct_part_wire(wire, &order->part);
    wire_range(wire, &order->job_size, 1, MAX_RANKS);
    rank_order_wire(wire, &order->ranks);
    programs_wire(wire, &order->programs);
    wire_bool(wire, &order->shares_cpus);
    wire_string(wire, &order->host_name);
    wire_string(wire, &order->own_folder);
    wire_string(wire, &order->shared_folder);
    wire_optional_string(wire, &order->topology);
    wire_strvec(wire, &order->localities);
    wire_strvec(wire, &order->libraries);
}

void pmix_order_release(struct pmix_order *order)
{
    direct_part_release(&order->part);
    rank_order_release(&order->ranks);
    programs_release(&order->programs);
    free(order->host_name);
    free(order->own_folder);
    free(order->shared_folder);
    free(order->topology);
    strvec_release(&order->localities);
    strvec_release(&order->libraries);
}
