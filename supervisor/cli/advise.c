#include <inttypes.h>

#include "base/text.h"
#include "cli/advise_input.h"
#include "cli/commands.h"
#include "cli/status.h"
#include "cli/status_fields.h"

#define WATCH_TIME SECOND

enum {
    COMMENT_WIDTH = 96,
};

static void print_comment(const char *text)
{
    while (*text) {
        size_t length = strlen(text);
        const char *space = length > COMMENT_WIDTH ? memrchr(text, ' ', COMMENT_WIDTH + 1) : NULL;
        length = space ? (size_t)(space - text) : length;
        printf("; %.*s\n", (int)length, text);
        text += length + !!space;
    }
}

static void print_ini(const char *name, const struct observed *seen, const struct advice *advice)
{
    printf("; %s: observed for %.0f s", name, seen->seconds);
    if (seen->gated)
        printf(" and %" PRIu64 " calls", advice->calls);
    putchar('\n');
    print_comment(advice->summary.text);
    if (advice->count > 0)
        printf("[compartment %s]\n", name);
    for (const struct advised_key *setting = advice->settings;
         setting < advice->settings + advice->count; setting++)
        printf("%-14s = %-9s ; %s\n", setting->key, setting->value.text, setting->evidence);
}

static json_t *as_json(const char *name, const struct observed *seen, const struct advice *advice)
{
    json_auto_t *settings = json_object(), *evidence = json_object();
    for (const struct advised_key *setting = advice->settings;
         setting < advice->settings + advice->count; setting++)
        if (json_object_set_new(settings, setting->key, json_string(setting->value.text)) < 0 ||
            json_object_set_new(evidence, setting->key, json_string(setting->evidence)) < 0)
            return NULL;
    return json_pack("{s:s, s:s, s:s, s:b, s:I, s:o, s:O, s:O}", "name", name, "verdict",
                     verdict_name(advice->verdict), "summary", advice->summary.text, "enough",
                     advice->enough, "seconds", (json_int_t)seen->seconds, "calls",
                     seen->gated ? json_integer((json_int_t)advice->calls) : json_null(),
                     "settings", settings, "evidence", evidence);
}

/* The totals cannot tell when calls waited for a CPU, so those that are slow now are watched. */
static int fetch_twice(const struct invocation *invocation, json_t **before, json_t **after,
                       struct index *marks)
{
    int exit_status = status_fetch_window(invocation, before);
    const json_t *compartments = field_at(*before, "compartments");
    bool watching = false;
    for (size_t i = 0; i < json_array_size(compartments); i++)
        watching |= advise_begin_watch(json_array_get(compartments, i), marks);
    if (!watching) {
        *after = json_incref(*before);
        return exit_status;
    }
    usleep(WATCH_TIME);
    return status_fetch_window(invocation, after);
}

static int run(const struct invocation *invocation)
{
    json_auto_t *earlier = NULL, *status = NULL, *result = json_pack("{s:[]}", "compartments");
    auto_index struct index marks = {0};
    int exit_status = fetch_twice(invocation, &earlier, &status, &marks);
    if (exit_status != EXIT_DONE)
        return exit_status;
    const json_t *compartments = field_at(status, "compartments");
    bool json = option_value(invocation, "json");
    for (size_t i = 0; i < json_array_size(compartments); i++) {
        const json_t *compartment = json_array_get(compartments, i);
        const char *name = text_at(compartment, "name");
        struct observed seen;
        struct advice advice;
        advise_observe(status, compartment, &seen);
        const json_t *before = json_array_get(field_at(earlier, "compartments"), i);
        if (text_equal(text_at(before, "name"), name))
            advise_end_watch(before, compartment, &marks, &seen.watch);
        advise(&seen, &advice);
        if (!json) {
            fputs(i > 0 ? "\n" : "", stdout);
            print_ini(name, &seen, &advice);
        } else if (json_array_append_new(field_at(result, "compartments"),
                                         as_json(name, &seen, &advice)) < 0) {
            complain("out of memory");
            return EXIT_FAILED;
        }
    }
    if (json && (json_dumpf(result, stdout, 0) < 0 || putchar('\n') < 0))
        return EXIT_FAILED;
    return EXIT_DONE;
}

const struct command advise_command = {
    .name = "advise",
    .operands = "[NAME...]",
    .most = ANY_NUMBER,
    .summary = "Work out limits and pool sizes from the load that was observed",
    .details =
        "It prints keys to put in place of those in the profile, each with its evidence, and\n"
        "changes nothing. It judges the time since the compartment was last started or\n"
        "resized: 10 seconds and 1,000 calls are enough for a first answer.",
    .options = {{"json", 0, NULL, "the verdict, settings and evidence as JSON"}},
    .run = run,
};
