/* cpu, memory and pids. Too much of one wastes a little; too little breaks the compartment. */
#include <math.h>

#include "policy/advice_private.h"

#define MIB 1048576.0
#define PERIOD 0.1
/* A quota is not lowered past this, or the workers would be slow to start. */
#define CPU_LEAST 0.25
/* While callers are held back their demand does not show, so a quota grows by steps. */
#define CPU_STEP 2.0

enum {
    MEMORY_LEAST_MIB = 16,
    PROCESS_LEAST_MIB = 4,
    THREAD_MIB = 1,
    PIDS_LEAST = 32,
};

static double cpu_for_calls(const struct reading *reading, struct error *why)
{
    double rate = reading->seen->traffic.peak_rate;
    double unhindered = slots_wanted(reading) * cpu_share(reading);
    if (reading->crowded || reading->throttled >= 0.5) {
        double step = CPU_STEP * fmax(reading->quota, 1);
        error_describe(why, 0, "%.0f calls at once, each computing %.2g%% of its time, take %s%s",
                       slots_wanted(reading), fmin(cpu_share(reading) * 100, 99),
                       as_cores(round(unhindered * 100) / 100).text,
                       unhindered > step && step * MILLION < (double)reading->seen->cpu_available
                           ? "; a first step, so ask again"
                           : "");
        return fmin(unhindered, step);
    }
    error_describe(why, 0, "at most %.0f calls a second x %s, plus headroom", rate,
                   as_time(reading->cpu_time).text);
    double steady = fmin(rate * reading->cpu_time * reading->margin, unhindered);
    double burst = reading->p99 * fmin(reading->cpu_time / PERIOD, cpu_share(reading));
    if (burst > steady)
        error_describe(why, 0, "%.0f calls at once x %s fit in one period of the quota",
                       reading->p99, as_time(reading->cpu_time).text);
    return fmax(steady, burst);
}

static double cpu_needed(const struct reading *reading, struct error *why)
{
    double mean = reading->seen->cpu_seconds / reading->seen->seconds;
    double need = cpu_for_calls(reading, why);
    if (need < mean * reading->margin) {
        need = mean * reading->margin;
        error_describe(why, 0, "it used %s on average, plus headroom", as_cores(mean).text);
    }
    if (need < fmin(reading->quota, CPU_LEAST)) {
        need = fmin(reading->quota, CPU_LEAST);
        error_describe(why, 0, "%s, and enough to start quickly", why->text);
    }
    return need;
}

double advise_cpu(const struct reading *reading, struct advice *advice)
{
    const struct observed *seen = reading->seen;
    struct error why;
    double need = reading->timed ? cpu_needed(reading, &why) : 0;
    double raised = reading->quota *
                    (reading->throttled >= 0.5 && !reading->timed ? CPU_STEP : reading->margin);
    if (reading->throttled >= 0.05 && need < raised) {
        need = raised;
        error_describe(&why, 0, "%s ran out in %.0f%% of periods", as_cores(reading->quota).text,
                       reading->throttled * 100);
    } else if (!reading->timed) {
        advice_set(advice, "cpu", format_cpu(seen->cpu),
                   "kept: it seldom ran out, and a mean of %s says nothing of peaks",
                   as_cores(seen->cpu_seconds / seen->seconds).text);
        return reading->quota;
    }
    double grain = need > 1 ? 0.25 : 0.05, available = (double)seen->cpu_available / MILLION;
    double cpu = fmin(round_up(need / grain) * grain, available);
    advice_set(advice, "cpu", as_cores(cpu), "%s%s", why.text,
               need > available ? "; there is no more here" : "");
    return cpu;
}

/* A worker and its replacement may overlap. */
static double count_processes(const struct observed *seen, double workers)
{
    return workers + (double)seen->request.standby + seen->overlaps;
}

/* What a peak would have been with the new pool. Workers share pages, so fewer is not less. */
static double project(const struct observed *seen, const struct peak *peak,
                      const struct shape *shape)
{
    double growth = count_processes(seen, shape->workers) /
                    (double)(seen->size.workers + seen->request.standby);
    return fmax(peak->highest, (peak->is_new ? peak->highest : peak->now) * growth);
}

static double threads_added(const struct reading *reading, const struct shape *shape)
{
    double before = workload_binds_calls(reading->seen->request.workload)
                        ? (double)reading->seen->size.threads
                        : fmax(reading->overlap, 1);
    return fmax(shape->threads - before, 0) * count_processes(reading->seen, shape->workers);
}

static void describe_growth(const struct reading *reading, const struct shape *shape,
                            struct error *why)
{
    const struct observed *seen = reading->seen;
    double processes = count_processes(seen, shape->workers);
    if (processes > (double)(seen->size.workers + seen->request.standby))
        error_describe(why, 0, "%s, scaled from %.0f to %.0f workers%s", why->text,
                       (double)(seen->size.workers + seen->request.standby), processes,
                       seen->overlaps ? " (one is a replacement)" : "");
    if (threads_added(reading, shape) > 0)
        error_describe(why, 0, "%s, with %.0f more threads", why->text,
                       threads_added(reading, shape));
    error_describe(why, 0, "%s, plus headroom", why->text);
}

void advise_memory(const struct reading *reading, const struct shape *shape, struct advice *advice)
{
    const struct observed *seen = reading->seen;
    struct peak peak = seen->memory_peak;
    struct error why;
    double cap = (double)seen->memory, processes = count_processes(seen, shape->workers);
    double least = MIB * fmax(MEMORY_LEAST_MIB, processes * PROCESS_LEAST_MIB), kept = 0;
    error_describe(&why, 0, "a peak of %s", format_size((uint64_t)peak.highest).text);
    if (seen->oom_kills > 0 && seen->memory != UNLIMITED) {
        peak = (struct peak){.highest = cap * 2, .is_new = true};
        error_describe(&why, 0, "twice the cap, at which it was killed");
    } else if (peak.highest > 0.95 * cap && seen->memory_held < 0.75 * cap) {
        /* File cache fills any cap, and hides the peak of the rest. */
        peak = (struct peak){.highest = seen->memory_held, .is_new = true};
        kept = cap;
        error_describe(&why, 0, "it reached the cap unharmed, so no lower; %s beside file cache",
                       format_size((uint64_t)peak.highest).text);
    }
    describe_growth(reading, shape, &why);
    double need = project(seen, &peak, shape) + threads_added(reading, shape) * THREAD_MIB * MIB;
    need = fmax(need * reading->margin, kept);
    if (need < least) {
        need = least;
        error_describe(&why, 0, "a peak of %s; never less than %dM, or %dM a worker",
                       format_size((uint64_t)seen->memory_peak.highest).text, MEMORY_LEAST_MIB,
                       PROCESS_LEAST_MIB);
    }
    if (seen->recycle_memory != UNLIMITED &&
        need < (double)seen->recycle_memory * (processes + 1)) {
        need = (double)seen->recycle_memory * (processes + 1);
        error_describe(&why, 0, "each worker may grow to recycle_memory");
    }
    struct quantity value;
    double grain = need == cap ? 1 : 8;
    snprintf(value.text, sizeof(value.text), "%.0fM", round_up(need / MIB / grain) * grain);
    advice_set(advice, "memory", value, "%s", why.text);
}

void advise_pids(const struct reading *reading, const struct shape *shape, struct advice *advice)
{
    const struct observed *seen = reading->seen;
    struct peak peak = seen->pids_peak;
    struct error why;
    error_describe(&why, 0, "a peak of %.0f", peak.highest);
    if (seen->pids_denied > 0 && seen->pids != UNLIMITED) {
        peak = (struct peak){.highest = (double)seen->pids * 2, .is_new = true};
        error_describe(&why, 0, "twice the limit, at which it could not fork");
    }
    describe_growth(reading, shape, &why);
    double pool = count_processes(seen, shape->workers) * (shape->threads + 1);
    double need = fmax(project(seen, &peak, shape) + threads_added(reading, shape), pool);
    need = round_up(need * reading->margin);
    advice_set(advice, "pids", format_count((uint64_t)fmax(need, PIDS_LEAST)), "%s%s", why.text,
               need < PIDS_LEAST ? " and room for exec and checks" : "");
}
