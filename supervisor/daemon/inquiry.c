#include "daemon/inquiry.h"

#include "daemon/errand.h"

static void work(void *data)
{
    struct inquiry *inquiry = data;
    inquiry->result = inquiry->kind->ask(inquiry, &inquiry->error);
}

static void done(void *data)
{
    struct inquiry *inquiry = data;
    if (inquiry->holder) {
        *inquiry->holder = NULL;
        inquiry->kind->answered(inquiry);
    }
    inquiry->kind->release(inquiry);
}

int inquiry_start(struct supervisor *supervisor, struct inquiry *inquiry, struct inquiry **holder,
                  struct error *error)
{
    inquiry->holder = holder;
    inquiry->began = clock_now();
    int r = errand_start(supervisor, work, done, inquiry);
    if (r < 0) {
        inquiry->kind->release(inquiry);
        return fail_errno(error, r, "cannot start a thread");
    }
    *holder = inquiry;
    return 0;
}

void inquiry_abandon(struct inquiry **holder)
{
    struct inquiry *inquiry = TAKE(*holder);
    if (!inquiry)
        return;
    inquiry->holder = NULL;
    if (inquiry->kind->abandoned)
        inquiry->kind->abandoned(inquiry);
}
