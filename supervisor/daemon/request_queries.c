/* status, wait, events and logs: the requests that change nothing. */
#include "daemon/events.h"
#include "daemon/logging.h"
#include "daemon/order.h"
#include "daemon/report.h"
#include "daemon/requests.h"

enum {
    /* Reading cgroup files takes time, so a large status is sent over many turns. */
    COMPARTMENTS_PER_TURN = 8,
    EVENTS_PER_TURN = 256,
};

static void begin_status(struct client *client)
{
    if (!request_names_exist(client))
        return;
    if (!request_compartment(client, 0)) {
        json_t *names = json_array();
        const struct compartment *compartment;
        TAILQ_FOREACH(compartment, &client->supervisor->compartments, link)
            handover_append(&names, json_string(compartment_name(compartment)));
        client->broken |= json_object_set_new(client->request, "names", names) < 0;
    }
    client_send(client, report_instance(client->supervisor));
}

static void resume_status(struct client *client)
{
    size_t next = client_recall(client, "next");
    size_t count = json_array_size(json_object_get(client->request, "names"));
    enum report_depth depth = (enum report_depth)client_recall(client, "depth");
    bool window = json_is_true(json_object_get(client->request, "window"));
    for (size_t sent = 0; next < count && sent < COMPARTMENTS_PER_TURN; next++) {
        struct compartment *compartment = request_compartment(client, next);
        if (!compartment)
            continue;
        json_t *report = report_compartment(compartment, depth);
        client_send(client, window ? report_add_window(report, compartment) : report);
        sent++;
    }
    client_remember(client, "next", next);
    if (next == count)
        client_finish(client, EXIT_DONE);
}

/* Finishes the client if the compartment cannot get there by itself. */
static bool has_arrived(struct client *client, struct compartment *compartment, const char *goal)
{
    enum compartment_state state = compartment_state(compartment);
    if (goal ? text_equal(goal, compartment_state_name(state))
             : state == STATE_RUNNING || state == STATE_FINISHED || compartment->leaving)
        return true;
    const struct compartment *dead_end = order_dead_end(compartment);
    bool hopeless = compartment_state(dead_end ?: compartment) == STATE_FAILED;
    if (hopeless || clock_now() >= client_recall(client, "deadline")) {
        auto_buffer struct buffer note = {0};
        report_note(compartment, &note);
        client_fail(client, EXIT_FAILED, "%s%s is %s%s%s",
                    hopeless ? "" : "timed out: ", compartment_name(compartment),
                    compartment_state_name(state), note.length ? ": " : "", buffer_text(&note));
    }
    return false;
}

static bool is_left_stopped(const struct compartment *compartment)
{
    return !config_of(compartment)->autostart && compartment_state(compartment) == STATE_STOPPED;
}

static void begin_wait(struct client *client)
{
    client_remember(client, "deadline", clock_add(clock_now(), client_recall(client, "timeout")));
}

static void resume_wait(struct client *client)
{
    /* Most news is of single workers, and no reason to look at every compartment again. */
    bool stale = client_recall(client, "looked") <= client->supervisor->last_change ||
                 client->supervisor->stopping || client->timer.due == NEVER;
    if (!stale || !request_names_exist(client))
        return;
    client_remember(client, "looked", ++client->supervisor->serial);
    const char *goal = json_string_value(json_object_get(client->request, "state"));
    bool arrived = true;
    struct compartment *compartment;
    for (size_t i = 0; (compartment = request_compartment(client, i)); i++)
        arrived &= has_arrived(client, compartment, goal);
    if (!request_compartment(client, 0))
        TAILQ_FOREACH(compartment, &client->supervisor->compartments, link)
            arrived &= is_left_stopped(compartment) || has_arrived(client, compartment, goal);
    if (arrived && client->supervisor->stopping && !goal)
        client_fail(client, EXIT_FAILED, "the supervisor is stopping");
    else if (arrived)
        client_finish(client, EXIT_DONE);
    timer_at(&client->timer, client_recall(client, "deadline"));
}

static void resume_events(struct client *client)
{
    uint64_t after = client_recall(client, "after");
    json_t *event = NULL;
    for (int i = 0; i < EVENTS_PER_TURN && (event = events_next(client->supervisor, &after)); i++)
        client_send(client, event);
    client_remember(client, "after", after);
    if (!event && !json_is_true(json_object_get(client->request, "follow")))
        client_finish(client, EXIT_DONE);
}

static void begin_logs(struct client *client)
{
    const struct compartment *compartment = request_compartment(client, 0);
    if (!request_names_exist(client))
        return;
    bool follow = json_is_true(json_object_get(client->request, "follow"));
    auto_close int reader =
        compartment ? log_channel_reader(compartment->log, client_recall(client, "lines"), follow)
                    : -EINVAL;
    if (reader < 0) {
        client_fail(client, EXIT_FAILED, "cannot read the log: %s", strerror(-reader));
        return;
    }
    client_send_fd(client, reader);
    client_finish(client, EXIT_DONE);
}

const struct request_handler status_request = {"status", begin_status, resume_status};
const struct request_handler wait_request = {"wait", begin_wait, resume_wait};
const struct request_handler events_request = {"events", NULL, resume_events};
const struct request_handler logs_request = {"logs", begin_logs, NULL};
