/* What a node tells the head about itself when it joins. */
#ifndef LOCAL_IDENTITY_H
#define LOCAL_IDENTITY_H

#include "local/workspace.h"
#include "proto/messages.h"

void identity_of_self(struct identity *identity, int number, const struct workspace *workspace);

#endif
