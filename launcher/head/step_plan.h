/* From what a step's nodes bring to what each is to do. It reads and writes the bodies of messages,
 * and sends nothing. The functions are in the order of their calls. */
#ifndef HEAD_STEP_PLAN_H
#define HEAD_STEP_PLAN_H

#include "head/ledger.h"
#include "launch/method.h"

struct step_plan;

/* An `index` below is a position in the reservation, where a host's first node is its leader. The
 * plan borrows all of its arguments, and keeps `step` up to date. */
struct step_plan *step_plan_create(struct local *local, const struct step_order *order,
                                   const struct reservation *reservation, struct launch_step *step);

/* MSG_STEP and its reply. */
void step_plan_write_order(const struct step_plan *plan, size_t index, struct wire *body);
bool step_plan_read_resources(struct step_plan *plan, size_t index, struct wire *body);
const struct resources *step_plan_resources(const struct step_plan *plan, size_t index);

int step_plan_count_ranks(struct step_plan *plan, struct error *error);

/* Counts the nodes' `spawn_slots`, as the last did. Until the shares have grown, those that may
 * count as whole nodes. */
void step_plan_count_room(struct step_plan *plan, bool has_grown);

/* MSG_PLACE and its reply. The first returns false for a node that is no leader. */
bool step_plan_write_host_order(const struct step_plan *plan, size_t index, struct wire *body);
bool step_plan_read_host_plan(struct step_plan *plan, size_t index, struct wire *body);

/* Places the ranks of simulated hosts, and chooses the transport. */
int step_plan_complete(struct step_plan *plan, struct error *error);

/* MSG_ASSIGN and its reply. */
void step_plan_write_assignment(const struct step_plan *plan, size_t index, enum input input,
                                const struct strbuf *launch, struct wire *body);
bool step_plan_read_remarks(struct step_plan *plan, size_t index, struct wire *body);

/* The notes that are printed even without --report. Others may add to them until the next call,
 * which puts all notes into the layout. */
struct strvec *step_plan_warnings(struct step_plan *plan);
void step_plan_gather_notes(struct step_plan *plan);

void step_plan_destroy(struct step_plan *plan);

#endif
