/*
 * The stretch of time that `advise` judges. It begins anew whenever what was seen stops applying:
 * at a start or `restart`, and at a change of limits, pool, workers or gate. It holds only the
 * counters' values at its beginning, so it costs nothing while it lasts.
 */
#pragma once

#include "daemon/handover.h"
#include "policy/advice.h"

struct compartment;

struct window {
    uint64_t began;
    bool settling; /* load is not counted until the new workers are up; kills and refusals are */
    uint64_t cpu_time, periods, throttled_periods, cpu_pressure;
    uint64_t oom_kills, pids_denied, memory_peak, pids_peak;
};

void window_begin(struct compartment *compartment);
/* To be called in each turn in which the compartment runs. */
void window_settle(struct compartment *compartment);

/* What any quota could give it here, in millionths of a core. */
uint64_t window_cpu_available(const struct compartment *compartment);
/* For `advise`: the window as saved, with its "seconds". */
json_t *window_report(const struct window *window);
/* The profile that is in force throughout it, and the way back to that part of `out`. */
json_t *window_report_terms(const struct compartment *compartment);
void window_read_terms(const json_t *terms, struct observed *out);

json_t *window_save(const struct window *window);
void window_load(const json_t *saved, struct window *window);
