#include "profile_support.h"

#include <math.h>

#include "dice.h"
#include "policy/advice.h"
#include "profile/profile.h"

#define WEB "[compartment app]\ncommand = app\nmemory = 256M\nlisten = 8080\nprotocol = http\n"
#define MIB 1048576.0

/* A minute of the profile's one compartment, on 8 CPUs, before any call. */
static struct observed idle(struct fixture *fixture, const char *profile)
{
    const struct planned *planned = load(fixture, profile);
    const struct compartment_config *config = &planned->config;
    double workers = (double)planned->size.workers;
    return (struct observed){
        .request = config->pool,
        .size = planned->size,
        .cpu = config->cpu,
        .memory = config->memory,
        .pids = config->pids,
        .recycle_memory = config->recycle_memory,
        .cpu_available = 8 * MILLION,
        .capacity = UNLIMITED,
        .gated = config_is_gated(config),
        .http = config->protocol == PROTOCOL_HTTP,
        .overlaps = config->replace == REPLACE_START_FIRST,
        .measured = workers > 0,
        .seconds = 60,
        .periods = 600,
        .memory_peak = {workers * 20 * MIB, workers * 20 * MIB, true},
        .memory_held = workers * 20 * MIB,
        .pids_peak = {workers, workers, true},
    };
}

/* Times are a call's milliseconds. Each call met `at_once`, and `held` is all of its time. */
static void serve(struct observed *seen, double calls, uint64_t at_once, double cpu, double held)
{
    struct traffic *traffic = &seen->traffic;
    traffic->demand[count_bucket(at_once)] += (uint64_t)calls;
    traffic->usual.calls += calls;
    traffic->usual.held += calls * held / 1000;
    traffic->usual.batches = traffic->busy = seen->seconds;
    traffic->peak_rate = traffic->usual.calls / seen->seconds;
    traffic->fastest = held / 1000;
    seen->cpu_seconds += calls * cpu / 1000;
}

static void slow_down(struct observed *seen, double calls, double cpu, double held)
{
    seen->traffic.demand[count_bucket(100)] += (uint64_t)calls;
    seen->traffic.slow = (struct call_total){calls, calls * held / 1000, 10};
    seen->traffic.slow_streak = 10;
    seen->cpu_seconds += calls * cpu / 1000;
}

/* `wanted` is KEY=VALUE words; a bare KEY must be absent. */
static void expect(const struct observed *seen, const char *verdict, const char *wanted)
{
    struct advice advice;
    auto_buffer struct buffer given = {0};
    advise(seen, &advice);
    for (size_t i = 0; i < advice.count; i++)
        buffer_printf(&given, " %s=%s ", advice.settings[i].key, advice.settings[i].value.text);
    assert_string_equal(verdict_name(advice.verdict), verdict);
    auto_free char *words = strdup(wanted);
    for (char *rest = words, *word; *wanted && (word = strsep(&rest, " "));) {
        char needle[64];
        bool present = strchr(word, '=');
        snprintf(needle, sizeof(needle), " %s%s", word, present ? " " : "=");
        if (!!strstr(buffer_text(&given), needle) != present)
            fail_msg("wanted %s, got%s", word, buffer_text(&given));
    }
}

static void ten_seconds_and_a_thousand_calls_are_enough(void **state)
{
    struct observed seen = idle(*state, WEB "cpu = 1\n");
    expect(&seen, "seen-too-little", "cpu memory max_concurrent");
    seen.seconds = 10;
    serve(&seen, 999, 1, 1, 10);
    expect(&seen, "seen-too-little", "cpu memory max_concurrent");
    serve(&seen, 1, 1, 1, 10);
    expect(&seen, "fits", "max_concurrent=2");
    seen.seconds = 9;
    expect(&seen, "seen-too-little", "max_concurrent");
}

static void sizes_follow_the_peaks_and_not_the_means(void **state)
{
    struct observed seen = idle(*state, WEB "cpu = 4\nworkload = io\nworkers = 1\nthreads = 50\n");
    serve(&seen, 5850, 1, 2, 40);
    serve(&seen, 120, 20, 2, 40);
    serve(&seen, 30, 45, 2, 40);
    seen.traffic.peak_rate = 400;
    seen.memory_peak.highest = 64 * MIB;
    expect(&seen, "fits",
           "cpu=1 memory=160M workload=io cpu_time=2ms io_time=38ms workers=1 threads=25 "
           "max_concurrent=25");
}

static void waiting_for_a_cpu_is_not_waiting_for_io(void **state)
{
    struct observed seen =
        idle(*state, WEB "cpu = 0.5\nworkload = io\ncpu_time = 1ms\nio_time = 63ms\n");
    serve(&seen, 6000, 64, 5, 320);
    seen.cpu_wait = 6000 * 0.3148;
    seen.throttled_periods = 600;
    expect(&seen, "too-small", "cpu=2 workload=cpu workers=2 max_concurrent=2 cpu_time= io_time=");
    seen.cpu_available = 1 * MILLION;
    expect(&seen, "too-small", "cpu=1 workers=1");
}

static void a_misjudged_wait_does_not_hide_io(void **state)
{
    struct observed seen = idle(*state, WEB "cpu = 1\nworkload = io\nworkers = 4\n");
    serve(&seen, 6000, 4, 1, 40);
    seen.cpu_wait = 6000 * 0.2;
    expect(&seen, "fits", "workload=io io_time=39ms");
}

static void a_pool_grows_only_as_far_as_its_quota_feeds_it(void **state)
{
    struct observed seen = idle(*state, WEB "cpu = 1\nworkload = cpu\n");
    serve(&seen, 3000, 31, 1, 20);
    expect(&seen, "too-small", "cpu=2 workload=io workers=39 max_concurrent=39 memory=1000M");
    seen.cpu_available = 1 * MILLION;
    expect(&seen, "too-small", "cpu=1 workers=25");
    seen.capacity = 10;
    expect(&seen, "too-small", "workers=10 max_concurrent=10");
}

static void a_full_queue_is_judged_by_the_rate(void **state)
{
    struct observed seen = idle(*state, GUARD "max_concurrent = 2\nmax_queue = 0\n");
    serve(&seen, 1200, 2, 0, 100);
    seen.traffic.demand[3] = 10000;
    seen.traffic.peak_rate = 200;
    expect(&seen, "too-small", "max_concurrent=25 cpu memory pids workload");
    seen.traffic.peak_rate = 50000;
    expect(&seen, "too-small", "max_concurrent=64");
}

static void a_blocking_worker_is_told_from_an_event_loop(void **state)
{
    struct observed seen = idle(*state, WEB "cpu = 1\n");
    serve(&seen, 3000, 16, 0.2, 320);
    expect(&seen, "fits", "workload=async max_concurrent=20 workers io_time");
    seen.traffic.fastest = 0.021;
    expect(&seen, "too-small", "workload=io io_time=19.8ms workers=20");
}

static void threads_that_share_one_core_get_more_workers(void **state)
{
    struct observed seen = idle(*state, WEB "cpu = 4\nworkload = io\nthreads = 8\nworkers = 1\n");
    serve(&seen, 12000, 31, 5, 40);
    expect(&seen, "too-small", "cpu=5 workers=5 threads=8");
}

static void a_slow_dependency_is_not_a_small_compartment(void **state)
{
    struct observed seen = idle(*state, WEB "cpu = 1\nworkload = io\nthreads = 8\n"), loaded;
    serve(&seen, 6000, 2, 2, 20);
    loaded = seen;
    slow_down(&seen, 200, 2, 400);
    expect(&seen, "dependency-slow", "max_concurrent=8 workers threads cpu");
    /* As slow, but because the calls came faster than the quota could serve them. */
    slow_down(&loaded, 5000, 2, 60);
    loaded.throttled_periods = 100;
    expect(&loaded, "too-small", "");
    /* As slow, because the host had no CPU to give. */
    seen.cpu_wait = 200 * 0.38;
    expect(&seen, "too-small", "");
}

static void starvation_is_not_a_slow_dependency(void **state)
{
    struct observed seen = idle(*state, WEB "cpu = 1\nworkload = io\nthreads = 8\n");
    /* The usual calls differ so much that any wait could have been theirs. */
    serve(&seen, 6000, 2, 2, 50);
    seen.traffic.fastest = 0.002;
    slow_down(&seen, 200, 2, 400);
    seen.cpu_wait = 200 * 0.35;
    expect(&seen, "short-of-cpu", "max_concurrent=8 workers threads cpu");
    /* A watch tells whose it was. */
    seen.watch = (struct watch){.seconds = 1, .held = 8, .cpu_wait = 0.1, .longest_cpu_wait = 0.02};
    expect(&seen, "dependency-slow", "max_concurrent=8");
    seen.cpu_wait = 0;
    seen.watch.cpu_wait = 7;
    expect(&seen, "short-of-cpu", "max_concurrent=8");
    /* An event loop, or the gate. */
    seen.watch.cpu_wait = seen.watch.longest_cpu_wait = 0.9;
    expect(&seen, "short-of-cpu", "max_concurrent=8");
}

static void calls_slower_than_the_profile_says_are_pointed_out(void **state)
{
    struct observed seen = idle(*state, GUARD "peak_rate = 100/s\nlatency = 20ms\n");
    serve(&seen, 1000, 3, 0, 200);
    expect(&seen, "slower-than-profile", "latency=200ms");
}

static void without_a_gate_a_quota_is_never_lowered(void **state)
{
    struct observed seen = idle(*state, APP "workload = cpu\n");
    seen.cpu_seconds = 3;
    expect(&seen, "fits", "cpu=1 memory=32M pids=32 workload max_concurrent");
    seen.throttled_periods = 600;
    expect(&seen, "too-small", "cpu=2 memory=56M");
}

static void memory_is_judged_without_file_cache_or_an_older_pool(void **state)
{
    struct observed seen = idle(*state, APP);
    seen.memory_peak.highest = 64 * MIB;
    expect(&seen, "fits", "memory=64M");
    seen.oom_kills = 1;
    expect(&seen, "too-small", "memory=160M");
    seen = idle(*state, WEB "cpu = 1\nworkload = cpu\n");
    serve(&seen, 3000, 8, 1, 20);
    seen.memory_peak = (struct peak){.now = 8 * MIB, .highest = 128 * MIB};
    expect(&seen, "too-small", "workers=10 memory=160M");
}

static double spread(unsigned *seed, double least, double most)
{
    return least * pow(most / least, roll(seed, 1001) / 1000.0);
}

static void any_advice_can_be_pasted(void **state)
{
    static const char *const profiles[] = {
        WEB "cpu = 1\n",
        WEB "cpu = unlimited\nworkload = cpu\nstandby = 1\nrecycle_memory = 20M\n",
        WEB "cpu = 0.3\nworkload = io\ncpu_time = 1ms\nio_time = 30ms\n",
        WEB "cpu = 2\nworkload = io\nthreads = auto\npeak_rate = 50/s\nlatency = 100ms\n",
        WEB "cpu = 2\nworkload = io\npeak_rate = 50/s\ncpu_time = 1ms\nio_time = 9ms\n",
        WEB "cpu = 2\nworkload = async\nworkers = cores\nthreads = auto\n",
        APP "listen = 8080\nprotocol = tcp\n",
        APP "workload = io\n",
        GUARD,
    };
    struct fixture *fixture = *state;
    for (unsigned seed = 1, round = 0; round < 900; round++) {
        struct observed seen = idle(fixture, profiles[round % LENGTH(profiles)]);
        double cpu = spread(&seed, 0.001, 100), held = cpu * spread(&seed, 0.5, 1000);
        serve(&seen, round % 50 ? 1000 : 0, (uint64_t)spread(&seed, 1, 5000), cpu, held);
        seen.traffic.fastest /= spread(&seed, 1, 30);
        seen.cpu_wait = roll(&seed, 2) * spread(&seed, 0.01, 1000);
        seen.throttled_periods = roll(&seed, 2) * roll(&seed, 601);
        seen.oom_kills = seen.measured && roll(&seed, 8) == 0;
        struct advice advice;
        auto_strings struct strings settings = {0};
        CLEANUP(profile_unref) struct profile *amended = NULL;
        CLEANUP(findings_free) struct findings findings = {0};
        advise(&seen, &advice);
        for (size_t i = 0; i < advice.count; i++) {
            const struct advised_key *setting = &advice.settings[i];
            strings_printf(&settings, "%s=%s", setting->key, setting->value.text);
            assert_true(setting->evidence[0] && !strstr(setting->evidence, "nan"));
        }
        profile_amend(fixture->profile, fixture->profile->compartments->config.name, &settings,
                      &fixture->options, &amended, &findings);
        if (!amended)
            fail_msg("round %u: %s", round, findings.errors.items[0]);
        /* Only a `peak_rate` that was not seen, and so stays as written, may be at odds. */
        for (size_t i = 0; i < findings.warnings.count; i++)
            if (advice.enough && !strstr(findings.warnings.items[i], "the demand on"))
                fail_msg("round %u: %s", round, findings.warnings.items[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PROFILE_TEST(ten_seconds_and_a_thousand_calls_are_enough),
        PROFILE_TEST(sizes_follow_the_peaks_and_not_the_means),
        PROFILE_TEST(waiting_for_a_cpu_is_not_waiting_for_io),
        PROFILE_TEST(a_misjudged_wait_does_not_hide_io),
        PROFILE_TEST(a_pool_grows_only_as_far_as_its_quota_feeds_it),
        PROFILE_TEST(a_full_queue_is_judged_by_the_rate),
        PROFILE_TEST(a_blocking_worker_is_told_from_an_event_loop),
        PROFILE_TEST(threads_that_share_one_core_get_more_workers),
        PROFILE_TEST(a_slow_dependency_is_not_a_small_compartment),
        PROFILE_TEST(starvation_is_not_a_slow_dependency),
        PROFILE_TEST(calls_slower_than_the_profile_says_are_pointed_out),
        PROFILE_TEST(without_a_gate_a_quota_is_never_lowered),
        PROFILE_TEST(memory_is_judged_without_file_cache_or_an_older_pool),
        PROFILE_TEST(any_advice_can_be_pasted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
