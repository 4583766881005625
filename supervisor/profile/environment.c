#include "profile/environment.h"

#include <inttypes.h>

#include "profile/words.h"

#define JAVA_OPTIONS "JAVA_TOOL_OPTIONS"

enum {
    GO_HEAP_PERCENT = 90,
    JAVA_HEAP_PERCENT = 75,
    JAVA_FLAGS_SIZE = 128,
};

/* These describe the supervisor itself, and would mislead a worker. */
static const char *const supervisors_own[] = {
    "NOTIFY_SOCKET=",   "WATCHDOG_",         "LISTEN_",          "JOURNAL_STREAM=",
    "INVOCATION_ID=",   "SYSTEMD_EXEC_PID=", "BULKHEAD_MEMORY=", "BULKHEAD_NUMBER=",
    "MEMORY_PRESSURE_", "FDSTORE=",
};

static const char *const cpu_count_names[] = {
    "GOMAXPROCS",        "OMP_NUM_THREADS",      "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",
    "RAYON_NUM_THREADS", "TOKIO_WORKER_THREADS", "PYTHON_CPU_COUNT",     "DOTNET_PROCESSOR_COUNT",
};

static bool is_inherited(const char *assignment, const struct compartment_config *config)
{
    for (size_t i = 0; i < LENGTH(supervisors_own); i++)
        if (text_after(assignment, supervisors_own[i]))
            return false;
    if (config_is_gated(config) &&
        (text_after(assignment, "PORT=") || text_after(assignment, "SOCKET=")))
        return false;
    return strchr(assignment, '=') != NULL;
}

static int set_text(struct variables *variables, const char *name, const char *value)
{
    return value ? variables_printf(variables, "%s=%s", name, value) : 0;
}

static int set_number(struct variables *variables, const char *name, uint64_t value)
{
    return variables_printf(variables, "%s=%" PRIu64, name, value);
}

static int set_facts(const struct planned *planned, const struct worker_facts *facts,
                     struct variables *variables)
{
    int r = set_text(variables, "HOME", facts->home);
    r = r ?: set_text(variables, "USER", facts->login);
    r = r ?: set_text(variables, "LOGNAME", facts->login);
    r = r ?: set_text(variables, "SOCKET", facts->socket);
    r = r ?: set_text(variables, "NOTIFY_SOCKET", facts->notify_socket);
    if (facts->port)
        r = r ?: set_number(variables, "PORT", facts->port);
    if (facts->watchdog)
        r = r ?: set_number(variables, "WATCHDOG_USEC", facts->watchdog);
    if (facts->listener) {
        r = r ?: set_number(variables, "LISTEN_FDS", 1);
        r = r ?: set_text(variables, "LISTEN_FDNAMES", planned->config.name);
    }
    const char *first = planned->config.first_number;
    if (first && r == 0)
        r = variables_printf(variables, "BULKHEAD_NUMBER=%0*llu", (int)strlen(first),
                             strtoull(first, NULL, 10) + facts->index);
    r = r ?: set_text(variables, "BULKHEAD_COMPARTMENT", planned->config.name);
    return r ?: set_number(variables, "BULKHEAD_WORKER", facts->index);
}

static int set_share(const struct planned *planned, struct variables *variables)
{
    const struct pool_size *size = &planned->size;
    int r = set_number(variables, "BULKHEAD_WORKERS", size->workers);
    r = r ?: set_number(variables, "BULKHEAD_THREADS", size->threads);
    r = r ?: set_number(variables, "BULKHEAD_CPUS", size->worker_cpus);
    for (size_t i = 0; i < LENGTH(cpu_count_names) && !planned->config.host_cpus; i++)
        r = r ?: set_number(variables, cpu_count_names[i], size->worker_cpus);
    if (size->worker_memory == UNLIMITED)
        return r;
    uint64_t go_limit = (uint64_t)((unsigned __int128)size->worker_memory * GO_HEAP_PERCENT / 100);
    r = r ?: set_number(variables, "BULKHEAD_MEMORY", size->worker_memory);
    return r ?: set_number(variables, "GOMEMLIMIT", go_limit);
}

/*
 * A JVM sees the whole compartment's cap, so its percentage is divided among the workers. Despite
 * its name, MinRAMPercentage is the maximum that applies to a small cap.
 */
static const char *java_flags(const struct planned *planned, char out[JAVA_FLAGS_SIZE])
{
    int used = 0;
    out[0] = out[1] = '\0';
    if (!planned->config.host_cpus)
        used = snprintf(out, JAVA_FLAGS_SIZE, " -XX:ActiveProcessorCount=%" PRIu64,
                        planned->size.worker_cpus);
    if (planned->size.worker_memory != UNLIMITED) {
        uint64_t sharers = MAX(planned->size.workers + planned->config.pool.standby, 1);
        unsigned share = (unsigned)(JAVA_HEAP_PERCENT * (uint64_t)1000 / sharers);
        snprintf(out + used, JAVA_FLAGS_SIZE - (size_t)used,
                 " -XX:MaxRAMPercentage=%u.%03u -XX:MinRAMPercentage=%u.%03u", share / 1000,
                 share % 1000, share / 1000, share % 1000);
    }
    return out + 1;
}

/* Ours go first, since a JVM obeys the last of two flags. */
static int set_java_flags(const struct planned *planned, struct variables *variables)
{
    char storage[JAVA_FLAGS_SIZE];
    const char *ours = java_flags(planned, storage);
    const char *theirs = variables_get(variables, JAVA_OPTIONS) ?: "";
    if (text_after(theirs, ours))
        return 0;
    return variables_printf(variables, JAVA_OPTIONS "=%s%s%s", ours, *theirs ? " " : "", theirs);
}

int environment_begin(const struct planned *planned, const struct worker_facts *facts,
                      struct variables *variables)
{
    const struct compartment_config *config = &planned->config;
    int r = 0;
    for (char *const *item = facts->inherited; item && *item && r == 0; item++)
        if (is_inherited(*item, config))
            r = variables_adopt(variables, strdup(*item));
    r = r ?: set_facts(planned, facts, variables);
    r = r ?: set_share(planned, variables);
    r = r ?: set_java_flags(planned, variables);
    for (size_t i = 0; i < config->env_file.count && r == 0; i++)
        r = variables_adopt(variables, strdup(config->env_file.items[i]));
    return r;
}

int environment_build(const struct planned *planned, const struct worker_facts *facts,
                      struct strings *out, struct error *error)
{
    auto_variables struct variables variables = {0};
    if (environment_begin(planned, facts, &variables) < 0)
        return fail_memory(error);
    for (size_t i = 0; i < planned->config.env.count; i++) {
        const char *assignment = planned->config.env.items[i];
        int r = words_assign(&variables, assignment, error);
        /* Loading proved that a worker has every name, so this one needs a fact that was left out.
         */
        if (r < 0 && r != -ENOENT)
            return fail(error, r, "env.%.*s: %s", (int)strcspn(assignment, "="), assignment,
                        error->text);
    }
    if (set_java_flags(planned, &variables) < 0)
        return fail_memory(error);
    *out = variables.list;
    variables.list = (struct strings){0};
    return 0;
}
