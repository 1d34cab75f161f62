#include "report/json.h"
#include "report/report.h"
#include "report/text.h"
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static json_t *sample_document(void)
{
    json_doc doc;
    json_at root = doc_start(&doc);
    put_name(root, "name", (str){"a\0\xff\xe5\xb1\x82\n", 7});
    json_at numbers = put_array(root, "numbers");
    put_number(numbers, NULL, NAN);
    put_number(numbers, NULL, -INFINITY);
    put_number(numbers, NULL, 0.5);
    put_int(numbers, NULL, INT64_MAX);
    type_dim dims[] = {{3}, {-1, {"N", 1}}, {-1}};
    put_declared_shape(root, "shape", &(value_type){.rank = 3, .dims = dims});
    put_printf(put_object(root, "ops"), "Op\xfe", "%d", 7);
    return doc_finish(&doc);
}

static void any_bytes_and_numbers_become_json(void **state)
{
    (void)state;
    json_t *root = sample_document();
    char *text = json_dumps(root, JSON_COMPACT);
    assert_string_equal(text, "{\"name\":\"a\\\\x00\\\\xff\xe5\xb1\x82\\n\","
                              "\"numbers\":[\"nan\",\"-inf\",0.5,9223372036854775807],"
                              "\"shape\":[3,\"N\",null],\"ops\":{\"Op\\\\xfe\":\"7\"}}");
    assert_true(get_number(get_item(root, "numbers", 1), NULL) == -INFINITY);
    assert_true(isnan(get_number(root, "absent")));
    assert_string_equal(get_text(root, "absent"), "");
    assert_string_equal(text_shape(get_json(root, "shape")).text, "[3,N,?]");
    free(text);
    json_decref(root);
}

static size_t allocations_before_failure;

static void *fail_once(size_t size)
{
    return allocations_before_failure-- == 0 ? NULL : malloc(size);
}

static void print_nothing(buffer *out, const json_t *root, bool colour)
{
    (void)out, (void)root, (void)colour;
}

static void a_failed_allocation_never_gives_a_partial_report(void **state)
{
    (void)state;
    json_set_alloc_funcs(fail_once, free);
    oxp_report *report = NULL;
    size_t failing = 0;
    for (; !report; failing++) {
        allocations_before_failure = failing;
        oxp_status status =
            report_new(&report, "test", sample_document(), print_nothing, OXP_OUTCOME_INCOMPLETE);
        assert_true(report ? !status : error_is(status, OXP_E_MEMORY));
        oxp_error_free(status);
    }
    json_set_alloc_funcs(malloc, free);
    assert_true(failing > 20);
    assert_true(allocations_before_failure < failing); /* the last round met no failure */
    assert_int_equal(get_count(report->root, NULL), 7);
    assert_string_equal(json_object_iter_key(json_object_iter(report->root)), "schema");
    assert_string_not_equal(get_text(report->root, "error"), "");
    oxp_report_free(report);
}

static void names_cannot_break_lines_or_colour_the_terminal(void **state)
{
    (void)state;
    buffer out = {0};
    text_styled((text_out){&out, true}, STYLE_GOOD, "\n%s\n", "a\n\033[2J\n");
    text_printf((text_out){&out, true}, "\n");
    assert_string_equal(buffer_text(&out), "\n\033[32ma\\x0a\\x1b[2J\\x0a\033[0m\n\n");
    buffer_free(&out);
}

static void tables_align_by_display_width(void **state)
{
    (void)state;
    buffer out = {0};
    table rows = table_start((text_out){&out, false}, " ", "lrl");
    table_heading(&rows, "name\tn");
    const char *cells[] = {
        "\xe5\x8d\xb7\xe7\xa7\xaf\xe5\xb1\x82", "100", "", "e\xcc\x81", "2", "x"};
    for (size_t i = 0; i < COUNT_OF(cells); i++)
        table_cell(&rows, STYLE_NAME, "%s", cells[i]);
    table_finish(&rows);
    assert_string_equal(buffer_text(&out), " name      n\n"
                                           " \xe5\x8d\xb7\xe7\xa7\xaf\xe5\xb1\x82  100\n"
                                           " e\xcc\x81         2  x\n");
    buffer_free(&out);
}

static void phrases_read_well(void **state)
{
    (void)state;
    assert_string_equal(text_count(INT64_MIN).text, "-9,223,372,036,854,775,808");
    assert_string_equal(text_count(-100).text, "-100");
    assert_string_equal(text_plural(1, "pass").text, "1 pass");
    assert_string_equal(text_plural(1200, "pass").text, "1,200 passes");
    assert_string_equal(text_plural(0, "entry").text, "0 entries");
    assert_string_equal(text_plural(2, "array").text, "2 arrays");
    assert_string_equal(text_size(1023).text, "1023 B");
    assert_string_equal(text_size((1 << 20) - 1).text, "1.0 MiB");
    assert_string_equal(text_number(65504).text, "65504");
    assert_string_equal(text_number(-NAN).text, "nan");
    assert_string_equal(text_percent(0.99999).text, ">99.9%");
    assert_string_equal(text_percent(1e-9).text, "<0.01%");
    assert_string_equal(text_percent(1).text, "100%");
}

static void a_long_shape_is_cut_between_axes(void **state)
{
    (void)state;
    char symbol[400] = {0};
    memset(symbol, 'n', sizeof symbol - 1);
    json_t *shape = json_pack("[i,s,i]", 2, symbol, 3);
    assert_string_equal(text_shape(shape).text, "[2,...]");
    json_decref(shape);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_bytes_and_numbers_become_json),
        cmocka_unit_test(a_failed_allocation_never_gives_a_partial_report),
        cmocka_unit_test(names_cannot_break_lines_or_colour_the_terminal),
        cmocka_unit_test(tables_align_by_display_width),
        cmocka_unit_test(phrases_read_well),
        cmocka_unit_test(a_long_shape_is_cut_between_axes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
