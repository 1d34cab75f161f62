/* Building a report's JSON, and reading it back. A failed allocation sticks, so nothing is checked
 * until the end:
 *
 *     json_doc doc;
 *     json_at root = doc_start(&doc);
 *     json_at outputs = put_array(root, "outputs");
 *     put_name(put_object(outputs, NULL), "name", value->name);
 *     return report_new(out, "run", doc_finish(&doc), print_run, OXP_OUTCOME_OK); */
#ifndef OXP_REPORT_JSON_H
#define OXP_REPORT_JSON_H

#include "model/model.h"
#include <jansson.h>

typedef struct json_doc {
    json_t *root;
    bool failed;
} json_doc;

/* An object or an array of a document. */
typedef struct json_at {
    json_doc *doc;
    json_t *value;
} json_at;

json_at doc_start(json_doc *doc);
/* The caller owns the result, which is NULL if memory ran out at any point. */
json_t *doc_finish(json_doc *doc);

/* Each sets `key` in an object, or appends to an array, where `key` is NULL. In keys and strings,
 * NUL and bytes that are not UTF-8 become \xNN. */
json_at put_object(json_at at, const char *key);
json_at put_array(json_at at, const char *key);
void put_null(json_at at, const char *key);
void put_bool(json_at at, const char *key, bool value);
void put_int(json_at at, const char *key, int64_t value);
void put_number(json_at at, const char *key, double value);   /* or "nan", "inf", "-inf" */
void put_measure(json_at at, const char *key, double value);  /* null for NaN: not measured */
void put_text(json_at at, const char *key, const char *text); /* null for NULL */
void put_name(json_at at, const char *key, str name);
PRINTF_LIKE(3, 4) void put_printf(json_at at, const char *key, const char *format, ...);
void put_buffer(json_at at, const char *key, const buffer *text); /* its failure sticks too */
void put_node(json_at at, const char *key, const oxp_node *node); /* its label; null for NULL */
void put_shape(json_at at, const char *key, int rank, const int64_t *dims); /* null for rank -1 */
/* A size, a symbol or null for each axis; null when the rank is not declared. */
void put_declared_shape(json_at at, const char *key, const value_type *type);
/* Takes `value`; NULL is a failed allocation. */
void put_json(json_at at, const char *key, json_t *value);
/* The same under a key of any bytes, such as an operator's name. */
void put_json_named(json_at at, str key, json_t *value);

/* Each reads `key` of an object, or `from` itself where `key` is NULL. What is absent, null or of
 * another type reads as NULL, "", 0, NaN or false. */
const json_t *get_json(const json_t *from, const char *key);
const char *get_text(const json_t *from, const char *key);
int64_t get_int(const json_t *from, const char *key);
double get_number(const json_t *from, const char *key);
bool get_bool(const json_t *from, const char *key);
bool get_is(const json_t *from, const char *key, const char *text);
size_t get_count(const json_t *from, const char *key); /* of an array or an object */
const json_t *get_item(const json_t *from, const char *key, size_t index);

#endif
