#include "gate/reclaim.h"

#include "gate/call.h"
#include "gate/proxy.h"
#include "gate/units.h"

#define CHECK_EVERY (50 * MILLISECOND)

static size_t wanted_here(const struct slots *slots)
{
    bool wanted = !TAILQ_EMPTY(&slots->admission.turns) || slots->turned_away > 0;
    return wanted ? slots->admission.queued + slots->turned_away : 0;
}

/*
 * Slow clients may hold half of the slots in use, and more only while nobody wants one. Another
 * process rings no bell when it comes to want one, so that takes looking.
 */
static bool is_worth_checking(const struct proxy *proxy)
{
    const struct slots *slots = &proxy->slots;
    return slots->stalled_calls * 2 > slots->admission.held &&
           (wanted_here(slots) > 0 || units_have_rivals(proxy));
}

usec_t reclaim_due(const struct proxy *proxy)
{
    return is_worth_checking(proxy) ? proxy->slots.stalls_checked + CHECK_EVERY : NEVER;
}

void reclaim_serve(struct proxy *proxy)
{
    struct slots *slots = &proxy->slots;
    usec_t due = reclaim_due(proxy);
    if (due != NEVER && proxy->now < due)
        return;
    if (due != NEVER) {
        size_t wanted = wanted_here(slots) +
                        units_are_wanted(proxy, MIN(proxy->now - slots->stalls_checked, SECOND));
        calls_cut_stalled(proxy, MIN(wanted, slots->stalled_calls - slots->admission.held / 2));
        slots->stalls_checked = proxy->now;
    }
    slots->turned_away = 0;
}
