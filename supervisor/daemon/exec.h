/* `bulkhead exec`: a command that runs as a worker would, on its client's standard streams. */
#pragma once

#include "daemon/control.h"

/* The client has gone, and so does its command. */
void exec_abandon(struct client *client);
/* Whether the command of a client that has gone has yet to end. */
bool execs_are_ending(const struct supervisor *supervisor);

json_t *exec_save(const struct client *client, struct handover *handover);
int exec_load(struct client *client, const json_t *saved);
