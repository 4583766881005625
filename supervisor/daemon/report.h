/* What `status --json` says. docs/commands.md lists the fields. */
#pragma once

#include "daemon/compartment.h"
#include "daemon/report_depth.h"

/* All but the compartments. */
json_t *report_instance(const struct supervisor *supervisor);
json_t *report_compartment(struct compartment *compartment, enum report_depth depth);
/* Takes a compartment's report, and gives it with what only `advise` reads. */
json_t *report_add_window(json_t *report, const struct compartment *compartment);
/* What is wrong with it, or was, in words. */
void report_note(const struct compartment *compartment, struct buffer *out);
