/* The supervisor's end: compartments stop in the reverse of their `after` order, then the logger.
 */
#pragma once

#include "daemon/compartment.h"

void shutdown_begin(struct supervisor *supervisor, int exit_status, const char *why);
/* Kills every worker without waiting out stop_timeout. */
void shutdown_hurry(struct supervisor *supervisor);
/* A compartment has finished or failed, which may leave nothing to supervise. */
void shutdown_if_concluded(const struct compartment *compartment);
void shutdown_if_all_concluded(struct supervisor *supervisor);
void shutdown_continue_after(const struct compartment *gone);
