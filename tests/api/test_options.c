#include "api/options.h"
#include <setjmp.h>

#include <cmocka.h>

static int make_options(void **state)
{
    return oxp_options_new((oxp_options **)state) ? -1 : 0;
}

static int free_options(void **state)
{
    oxp_options_free(*state);
    return 0;
}

static const oxp_options *with(void **state, const char *key, const char *value)
{
    assert_null(oxp_options_add(*state, key, value));
    return *state;
}

static void assert_refused(oxp_status status, const char *message)
{
    assert_true(error_is(status, OXP_E_ARGUMENT));
    assert_string_equal(oxp_error_message(status), message);
    oxp_error_free(status);
}

static void entries_keep_their_order_and_the_last_counts(void **state)
{
    with(state, "dim", "a=1");
    with(state, "prune", NULL);
    const oxp_options *options = with(state, "dim", "b=2");
    const option *first = option_next(options, "dim", NULL);
    assert_string_equal(first->text, "a=1");
    assert_null(option_next(options, "dim", option_next(options, "dim", first)));
    assert_string_equal(option_text(options, "dim"), "b=2");
    assert_true(option_switch(options, "prune"));
    assert_false(option_switch(with(state, "prune", "false"), "prune"));
    assert_false(option_switch(NULL, "prune"));
}

static void a_mistyped_key_gets_a_hint(void **state)
{
    assert_null(options_accept(with(state, "seed", "1"), INPUT_KEYS));
    assert_refused(options_accept(with(state, "thread", "1"), INPUT_KEYS ENGINE_KEYS),
                   "unknown option --thread; did you mean --threads?");
}

static void numbers_are_whole_and_in_range(void **state)
{
    int64_t count = 5;
    assert_null(option_int(&count, NULL, "n", 0, 9));
    assert_refused(option_int(&count, with(state, "n", "3x"), "n", 0, 9),
                   "--n takes a whole number from 0 to 9, not \"3x\"");
    assert_refused(option_int(&count, with(state, "n", NULL), "n", 1, INT64_MAX),
                   "--n takes a whole number of at least 1");
    assert_int_equal(count, 5);
    double tolerance = 0;
    assert_refused(option_double(&tolerance, with(state, "atol", "nan"), "atol", 0, 1),
                   "--atol takes a number from 0 to 1, not \"nan\"");
}

static void sizes_take_units(void **state)
{
    static const struct {
        const char *text;
        size_t bytes; /* 0: refused */
    } cases[] = {
        {"1000", 1000},    {"12B", 12},      {"2k", 2048}, {"1.5G", 3 << 29},
        {"3MiB", 3 << 20}, {"1GB", 1 << 30}, {"G", 0},     {"", 0},
        {"-1M", 0},        {"1e30", 0},      {"nan", 0},   {"5iB", 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t bytes = 0;
        oxp_status status = option_size(&bytes, with(state, "size", cases[i].text), "size");
        assert_int_equal(bytes, cases[i].bytes);
        assert_int_equal(status != OXP_OK, cases[i].bytes == 0);
        oxp_error_free(status);
    }
}

static void a_wrong_choice_lists_the_right_ones(void **state)
{
    int choice = 0;
    assert_null(option_choice(&choice, with(state, "level", "all"), "level", "none basic all"));
    assert_int_equal(choice, 2);
    assert_refused(option_choice(&choice, with(state, "level", "al"), "level", "none basic all "),
                   "--level takes none, basic or all, not \"al\"");
}

#define WITH_OPTIONS(test) cmocka_unit_test_setup_teardown(test, make_options, free_options)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_OPTIONS(entries_keep_their_order_and_the_last_counts),
        WITH_OPTIONS(a_mistyped_key_gets_a_hint),
        WITH_OPTIONS(numbers_are_whole_and_in_range),
        WITH_OPTIONS(sizes_take_units),
        WITH_OPTIONS(a_wrong_choice_lists_the_right_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
