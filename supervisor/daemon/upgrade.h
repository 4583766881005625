/*
 * Re-executes the installed program in this process, so that workers stay its children. First the
 * new program is run on a copy of the state, to prove that it can take over.
 */
#pragma once

#include "daemon/supervisor.h"

/* Names the descriptor of the state, for the program that takes over. */
#define UPGRADE_VARIABLE "BULKHEAD_HANDOVER"
#define UPGRADE_PROOF_COMMAND "prove-upgrade"

/* Whether no check may start, since the exec is at hand. `upgrade` may be NULL. */
bool upgrade_holds_checks(const struct upgrade *upgrade);
/* A SIGHUP that came during the upgrade, to be raised again after it. */
void upgrade_defer_reload(struct upgrade *upgrade);
/* The new program's part of the proof. Gives the exit status. */
int upgrade_prove(void);
