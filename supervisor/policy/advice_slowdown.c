/* Calls that have become slower: is it the dependency, or the wait for a CPU? */
#include <math.h>

#include "policy/advice_private.h"

/* The time that the slow calls took beyond the usual. */
static double excess_of(const struct traffic *traffic)
{
    return traffic->slow.held - traffic->slow.calls * traffic->usual.held / traffic->usual.calls;
}

bool calls_got_slow(const struct reading *reading)
{
    const struct observed *seen = reading->seen;
    const struct call_total *usual = &seen->traffic.usual, *slow = &seen->traffic.slow;
    bool lasting = seen->traffic.slow_streak >= 2 ||
                   (slow->batches >= 2 && slow->batches * 4 >= usual->batches);
    if (!lasting || usual->calls == 0)
        return false;
    double excess = excess_of(&seen->traffic);
    /* What the usual calls had no time for, of the CPU that was used or awaited. */
    double for_cpu = fmax(seen->cpu_seconds + seen->cpu_wait - usual->held,
                          seen->cpu_wait - usual->held + usual->calls * seen->traffic.fastest);
    double cores =
        reading->serial ? fmin(reading->quota, (double)seen->size.workers) : reading->quota;
    bool fills_quota = slow->calls / slow->batches * reading->cpu_time >= 0.7 * cores;
    return !reading->timed || (for_cpu < excess / 2 && !fills_quota);
}

/* The share of the slow calls' time that may have gone on waiting for a CPU. */
static double starved_share(const struct reading *reading)
{
    const struct observed *seen = reading->seen;
    const struct watch *watch = &seen->watch;
    /* One thread may hold up every call, as an event loop or the gate does. */
    if (watch->held > 0)
        return fmax(watch->cpu_wait / watch->held,
                    watch->longest_cpu_wait / fmin(watch->seconds, watch->held));
    /* When the waiting was done is not known, so all of it may have been theirs. */
    return (seen->cpu_wait + seen->gate_delay * reading->calls) / seen->traffic.slow.held;
}

void advise_on_slowdown(const struct reading *reading, struct advice *advice)
{
    const struct traffic *traffic = &reading->seen->traffic;
    double starved = starved_share(reading);
    error_describe(&advice->summary, 0, "%s %s against the usual %s",
                   traffic->slow_streak > 0 ? "take" : "took, for a while,",
                   as_time(traffic->slow.held / traffic->slow.calls).text,
                   as_time(traffic->usual.held / traffic->usual.calls).text);
    if (starved * traffic->slow.held >= excess_of(traffic) / 2) {
        advice->verdict = VERDICT_SHORT_OF_CPU;
        error_describe(&advice->summary, 0,
                       "Calls %s, and waited for a CPU long enough to explain that, so neither the "
                       "pool nor the dependency can be judged. %s, then restart the compartment "
                       "to measure anew.",
                       advice->summary.text,
                       reading->throttled >= 0.05 ? "Raise cpu"
                                                  : "Raise its priority or unload the host");
    } else {
        advice->verdict = VERDICT_DEPENDENCY_SLOW;
        error_describe(&advice->summary, 0,
                       "The dependency got slow: calls %s%s. More slots would only press it "
                       "harder, so mend it first. If this is its new pace, restart the "
                       "compartment to measure anew.",
                       advice->summary.text,
                       !reading->timed  ? ""
                       : starved >= 0.2 ? ", though some also waited for a CPU"
                                        : ", and not for lack of CPU");
    }
    advice_set(advice, "max_concurrent", format_count(reading->seen->size.max_concurrent),
               "kept: it is what contains the slowdown");
}
