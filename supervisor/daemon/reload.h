/*
 * `reload` and `set`. One at a time, a job reads the profile and prepares all that could fail, off
 * the loop; only then is anything committed. A job that hangs is refused. Rolls go on
 * afterwards, and hold up no other job.
 */
#pragma once

#include "daemon/supervisor.h"

int reloads_start(struct supervisor *supervisor);
/* For SIGHUP: the outcome goes to the events. */
void reload_unattended(struct supervisor *supervisor);
bool reload_is_busy(const struct supervisor *supervisor);
/* Whether a job points at compartments, so that none may be freed. */
bool reload_holds_compartments(const struct supervisor *supervisor);
