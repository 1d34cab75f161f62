#include "sim/support/attention.h"

#include "sim/kernels/vmath.h"
#include "sim/support/linear.h"
#include "sim/support/netop.h"
#include "sim/support/rows.h"

#include <math.h>
#include <string.h>

#define SCORES_AT_ONCE ((size_t)1 << 19)

oxp_status attention_start(attention *a, op_call *call, dtype type, int64_t past)
{
    const heads *q = &a->q, *k = &a->k, *v = &a->v;
    if (q->batch != k->batch || q->size != k->size || k->batch != v->batch ||
        k->count != v->count || k->length != v->length || k->count < 1 || q->count % k->count != 0)
        return op_invalid(
            "queries %s, keys %s and values %s, each as [batch,heads,length,size], do not fit",
            shape_text(4, (int64_t[]){q->batch, q->count, q->length, q->size}).text,
            shape_text(4, (int64_t[]){k->batch, k->count, k->length, k->size}).text,
            shape_text(4, (int64_t[]){v->batch, v->count, v->length, v->size}).text);
    a->type = a->softmax_type = type;
    a->scale = node_float(call->node, "scale", 0);
    if (a->scale == 0)
        a->scale = 1 / sqrt((double)q->size);
    a->padding = -INFINITY;
    a->left = a->right = -1;
    OXP_TRY(ARENA_NEW(&a->ranges, call->scratch, q->batch));
    for (int64_t b = 0; b < q->batch; b++)
        a->ranges[b] = (key_range){past, 0, k->length};
    return OXP_OK;
}

oxp_status attention_mask(score_mask *out, const attention *a, const oxp_tensor *values,
                          bool selects)
{
    *out = (score_mask){values, .selects = selects};
    if (!values)
        return OXP_OK;
    int64_t full[] = {a->q.batch, a->q.count, a->q.length, a->k.length};
    bool fits = values->rank <= 4;
    size_t stride = out->width = values->rank ? values->dims[values->rank - 1] : 1;
    for (int d = 2, own = values->rank - 2; fits && d >= 0 && own >= 0; d--, own--) {
        fits = values->dims[own] == 1 || values->dims[own] == full[d];
        out->strides[d] = values->dims[own] == 1 ? 0 : stride;
        stride *= values->dims[own];
    }
    if (!fits || out->width > (size_t)a->k.length)
        return op_invalid("a mask of shape %s does not fit scores of shape %s", SHAPE_OF(values),
                          shape_text(4, full).text);
    return OXP_OK;
}

/* Some of the heads, numbered through the batch. */
typedef struct chunk {
    op_call *call;
    const attention *a;
    int rank; /* of the output */
    size_t first, count;
    double *scores; /* [count, queries, keys]; they become the probabilities */
    double *errors; /* their scales, or NULL */
    double *shown, *shown_scale;
    /* For each query and key, the root mean square of its scale and its own length; or NULL. */
    double *q_errors, *q_norms, *k_errors, *k_norms;
    size_t *kv_heads; /* the head of the keys and values that goes with each */
    size_t *starts;
} chunk;

/* One query of one head. */
typedef struct score_row {
    size_t batch, head, query;
    size_t index; /* among all rows */
    size_t length;
    double *scores, *errors;
} score_row;

static void show(const chunk *c, const score_row *row, score_stage stage)
{
    size_t at = row->index * row->length;
    for (size_t j = 0; c->a->also_allowed == stage && row->errors && j < row->length; j++) {
        double reach =
            BOUND_WIDTH * row->errors[j] + 2 * dtype_roundoff(c->a->type) * fabs(row->scores[j]);
        op_allow(c->call,
                 (leeway){3, at + j, 1, row->scores[j] - reach, row->scores[j] + reach,
                          "releases of the specification differ on what this output holds"});
    }
    if (c->a->shown != stage)
        return;
    memcpy(c->shown + at, row->scores, row->length * sizeof(double));
    for (size_t j = 0; c->shown_scale && row->errors && j < row->length; j++) {
        c->shown_scale[at + j] = isfinite(row->scores[j]) ? row->errors[j] : 0;
        if (row->scores[j] == -INFINITY)
            op_allow(c->call, (leeway){3, at + j, 1, -INFINITY, -dtype_largest(c->a->type),
                                       "a masked score is the lowest number, not minus infinity"});
    }
}

/* The elements of a query or key err independently, so their effects add as squares. */
static void add_inherited_errors(const chunk *c, const score_row *row, size_t kv_head)
{
    const double *k_errors = c->k_errors + kv_head * row->length;
    const double *k_norms = c->k_norms + kv_head * row->length;
    for (size_t j = 0; j < row->length; j++)
        row->errors[j] += fabs(c->a->scale) * (c->q_errors[row->index] * k_norms[j] +
                                               c->q_norms[row->index] * k_errors[j]);
}

static void cap(const score_row *row, double softcap)
{
    for (size_t j = 0; j < row->length; j++)
        row->scores[j] /= softcap;
    vmath_tanh(row->scores, row->scores, row->length);
    for (size_t j = 0; j < row->length; j++) {
        double t = row->scores[j];
        row->scores[j] = t * softcap;
        if (row->errors)
            row->errors[j] = row->errors[j] * (1 - t * t) + fabs(row->scores[j]);
    }
}

/* A huge addend swallows the score in float32, and a row with no other keys shows it. */
static void add_to_score(const attention *a, const score_row *row, size_t j, double addend)
{
    double sum = addend == -INFINITY ? addend : row->scores[j] + addend;
    row->scores[j] = fabs(addend) > 0x1p20 && a->type != DT_FLOAT64 ? as_float32(sum) : sum;
    if (row->errors && addend != 0)
        row->errors[j] += fmin(fabs(sum), 1 / BOUND_WIDTH);
}

static void apply_mask(const attention *a, const score_row *row, const score_mask *mask)
{
    size_t at = row->batch * mask->strides[0] + row->head * mask->strides[1] +
                row->query * mask->strides[2];
    bool floating = dtype_is_float(mask->values->type);
    for (size_t j = 0; j < row->length; j++) {
        double addend = -INFINITY;
        if (j < mask->width || mask->repeats) {
            size_t i = mask->repeats ? at : at + j;
            addend = floating ? mask->values->f[i] : (double)mask->values->i[i];
            if (mask->selects)
                addend = addend > 0 ? 0 : a->padding;
        }
        add_to_score(a, row, j, addend);
    }
}

static void apply_masks(const attention *a, const score_row *row)
{
    for (size_t k = 0; k < COUNT_OF(a->masks); k++)
        if (a->masks[k].values)
            apply_mask(a, row, &a->masks[k]);
    key_range range = a->ranges[row->batch];
    int64_t position = range.offset + (int64_t)row->query;
    for (int64_t j = 0; j < (int64_t)row->length; j++) {
        if ((a->left >= 0 && position - j > a->left) || (a->right >= 0 && j - position > a->right))
            row->scores[j] = -INFINITY;
        else if (j < range.begin || j >= range.end)
            add_to_score(a, row, j, a->padding);
    }
}

static void allow_unattended(const chunk *c, const score_row *row)
{
    const attention *a = c->a;
    const char *why = "the query attends to no key, and runtimes differ on what that gives";
    size_t token = row->batch * a->q.length + row->query;
    size_t at = c->rank == 3 ? token * a->q.count + row->head : row->index;
    allow_any(c->call, 0, at * a->v.size, a->v.size, why);
    if (a->shown == STAGE_PROBABILITIES)
        allow_any(c->call, 3, row->index * row->length, row->length, why);
}

/* An error e_j in score j moves p_j by p_j (1 - p_j) e_j, and each other p_k by p_k p_j e_j. So a
 * key that is masked adds nothing, however large its score. */
static void normalize(const chunk *c, const score_row *row)
{
    const attention *a = c->a;
    double *p = row->scores, *errors = row->errors;
    double largest = vmath_max(p, row->length);
    if (largest == -INFINITY) {
        memset(p, 0, row->length * sizeof *p);
        if (errors)
            memset(errors, 0, row->length * sizeof *errors);
        allow_unattended(c, row);
        return;
    }
    double sink = a->sinks ? a->sinks[row->head] : -INFINITY;
    double stored = fmax(narrow_rounding_weight(a->type), narrow_rounding_weight(a->softmax_type));
    largest = sink > largest ? sink : largest;
    for (size_t j = 0; errors && j < row->length; j++)
        errors[j] += fmin(stored * fabs(p[j]), 1 / BOUND_WIDTH) + (largest - p[j]);
    for (size_t j = 0; j < row->length; j++)
        p[j] -= largest;
    vmath_exp(p, p, row->length);
    double inverse = 1 / (vmath_sum(p, row->length) + exp(sink - largest));
    for (size_t j = 0; j < row->length; j++)
        p[j] *= inverse;
    if (!errors)
        return;
    for (size_t j = 0; j < row->length; j++)
        errors[j] = p[j] > 0 ? p[j] * errors[j] : 0;
    double mean = vmath_sum(errors, row->length);
    for (size_t j = 0; j < row->length; j++)
        errors[j] = fmax(0, errors[j] * (1 - 2 * p[j]) + p[j] * mean) + p[j] * (1 + stored);
}

static void score_rows(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const chunk *c = context;
    const attention *a = c->a;
    size_t queries = a->q.length, keys = a->k.length;
    /* The specification scales Q and K in their own type, which rounds each term twice. */
    double narrow = 2 * narrow_rounding_weight(a->type) / sqrt((double)MAX(a->q.size, 1));
    for (size_t r = begin; r < end; r++) {
        size_t head = c->first + r / queries;
        score_row row = {head / a->q.count,
                         head % a->q.count,
                         r % queries,
                         c->first * queries + r,
                         keys,
                         c->scores + r * keys,
                         c->errors ? c->errors + r * keys : NULL};
        for (size_t j = 0; row.errors && narrow > 0 && j < keys; j++)
            row.errors[j] *= 1 + narrow;
        if (row.errors && c->q_errors)
            add_inherited_errors(c, &row, c->kv_heads[r / queries]);
        show(c, &row, STAGE_PRODUCT);
        if (a->softcap > 0)
            cap(&row, a->softcap);
        show(c, &row, STAGE_CAPPED);
        apply_masks(a, &row);
        show(c, &row, STAGE_MASKED);
        normalize(c, &row);
        show(c, &row, STAGE_PROBABILITIES);
    }
}

/* What the graph does to an error is not known; its result is charged one more rounding. */
static oxp_status rewrite_scores(chunk *c, const oxp_graph *graph)
{
    if (!graph)
        return OXP_OK;
    if (graph->inputs.count != 1 || graph->outputs.count != 1)
        return op_invalid("score_mod and prob_mod must each take one input and give one output");
    const attention *a = c->a;
    int64_t dims[] = {a->q.batch, a->q.count, a->q.length, a->k.length};
    oxp_tensor *before, *after;
    OXP_TRY(op_temporary(&before, c->call, a->softmax_type, 4, dims));
    memcpy(before->f, c->scores, before->count * sizeof(double));
    dtype_round_all(before->type, before->f, before->count);
    OXP_TRY(op_run_graph(&after, c->call, graph, (const oxp_tensor *[]){before}));
    OXP_TRY(op_keep(c->call, after));
    if (after->kind != KIND_TENSOR || after->type != before->type || !shape_equal(before, after))
        return op_invalid("score_mod and prob_mod must keep the type and shape of their input");
    tensor_read_doubles(c->scores, after, 0, after->count);
    for (size_t i = 0; c->errors && i < after->count; i++)
        c->errors[i] += fmin(fabs(c->scores[i]), 1 / BOUND_WIDTH);
    return OXP_OK;
}

/* The keys or values of each head of the chunk. */
static matrix kv_matrix(const chunk *c, const double *data, size_t size)
{
    size_t keys = c->a->k.length;
    for (size_t i = 0; i < c->count; i++)
        c->starts[i] = c->kv_heads[i] * keys * size;
    matrix m = matrix_of_doubles(data, keys, size);
    m.at.starts = c->starts;
    return m;
}

/* result = weights * values, for the heads of the chunk. */
static oxp_status mix(const chunk *c, double *result, const double *weights, const double *values)
{
    size_t queries = c->a->q.length, keys = c->a->k.length, size = c->a->v.size;
    product p = {c->count,
                 queries,
                 size,
                 keys,
                 matrix_of_doubles(weights, queries, keys),
                 kv_matrix(c, values, size),
                 result + c->first * queries * size,
                 .c_at = layout_dense(queries, size)};
    return op_product(c->call, &p);
}

static oxp_status find_probabilities(chunk *c, const double *scaled_q)
{
    const attention *a = c->a;
    size_t queries = a->q.length, keys = a->k.length, size = a->q.size;
    for (size_t i = 0; i < c->count; i++)
        c->kv_heads[i] = (c->first + i) / (a->q.count / a->k.count);
    product p = {c->count,
                 queries,
                 keys,
                 size,
                 matrix_of_doubles(scaled_q + c->first * queries * size, queries, size),
                 matrix_transposed(kv_matrix(c, a->k.values, size)),
                 c->scores,
                 c->errors,
                 layout_dense(queries, keys)};
    OXP_TRY(op_product(c->call, &p));
    OXP_TRY(rewrite_scores(c, a->score_graph));
    pool_for(c->call->pool, c->count * queries, MAX(1, 4096 / keys), score_rows, c);
    return rewrite_scores(c, a->probability_graph);
}

static oxp_status summarize_rows(double **errors, double **norms, op_call *call, const heads *h)
{
    size_t rows = h->batch * h->count * h->length, size = h->size;
    OXP_TRY(zeroed_doubles(errors, call, rows));
    OXP_TRY(zeroed_doubles(norms, call, rows));
    for (size_t r = 0; size > 0 && r < rows; r++) {
        (*norms)[r] = sqrt(row_sum_squares(h->values + r * size, size, 0));
        if (h->scale)
            (*errors)[r] = sqrt(row_sum_squares(h->scale + r * size, size, 0) / (double)size);
    }
    return OXP_OK;
}

static oxp_status prepare_chunk(chunk *c, size_t most)
{
    op_call *call = c->call;
    const attention *a = c->a;
    size_t count = most * a->q.length * a->k.length;
    OXP_TRY(ARENA_NEW(&c->kv_heads, call->scratch, most));
    OXP_TRY(ARENA_NEW(&c->starts, call->scratch, most));
    OXP_TRY(op_doubles(&c->scores, call, count));
    if (call->bounds)
        OXP_TRY(op_doubles(&c->errors, call, count));
    if (call->bounds && (a->q.scale || a->k.scale)) {
        OXP_TRY(summarize_rows(&c->q_errors, &c->q_norms, call, &a->q));
        OXP_TRY(summarize_rows(&c->k_errors, &c->k_norms, call, &a->k));
    }
    return OXP_OK;
}

static oxp_status attend(double *y, double *y_scale, size_t y_count, chunk *c)
{
    op_call *call = c->call;
    const attention *a = c->a;
    size_t total = a->q.batch * a->q.count;
    size_t most = MIN(total, MAX(1, SCORES_AT_ONCE / (a->q.length * a->k.length)));
    if (a->score_graph || a->probability_graph)
        most = total;
    OXP_TRY(prepare_chunk(c, most));

    double *scaled_q, *v_sizes = NULL, *inherited = NULL;
    OXP_TRY(op_doubles(&scaled_q, call, heads_elements(&a->q)));
    for (size_t i = 0, count = heads_elements(&a->q); i < count; i++)
        scaled_q[i] = a->q.values[i] * a->scale;
    if (y_scale)
        OXP_TRY(absolute_values(&v_sizes, call, a->v.values, heads_elements(&a->v)));
    if (y_scale && a->v.scale)
        OXP_TRY(op_doubles(&inherited, call, y_count));

    for (c->first = 0; c->first < total; c->first += most) {
        c->count = MIN(most, total - c->first);
        OXP_TRY(op_tick(call));
        OXP_TRY(find_probabilities(c, scaled_q));
        OXP_TRY(mix(c, y, c->scores, a->v.values));
        if (y_scale)
            OXP_TRY(mix(c, y_scale, c->errors, v_sizes));
        if (inherited)
            OXP_TRY(mix(c, inherited, c->scores, a->v.scale));
    }
    for (size_t i = 0; inherited && i < y_count; i++)
        y_scale[i] += fabs(inherited[i]);
    return OXP_OK;
}

oxp_status attention_run(op_call *call, const attention *a, int rank)
{
    heads result = {a->q.batch, a->q.count, a->q.length, a->v.size};
    int64_t score_dims[] = {result.batch, result.count, result.length, a->k.length};
    size_t score_count, count;
    OXP_TRY(shape_count(&score_count, 4, score_dims));
    OXP_TRY(shape_count(&count, 4,
                        (int64_t[]){result.batch, result.count, result.length, result.size}));

    chunk c = {call, a, rank};
    if (a->shown != STAGE_NONE) {
        oxp_tensor *shown;
        OXP_TRY(op_output(&shown, call, 3, a->type, 4, score_dims));
        OXP_TRY(op_scale(&c.shown_scale, call, 3));
        c.shown = shown->f;
    }
    double *y, *y_scale = NULL;
    OXP_TRY(zeroed_doubles(&y, call, count));
    if (call->bounds)
        OXP_TRY(zeroed_doubles(&y_scale, call, count));
    if (score_count > 0)
        OXP_TRY(attend(y, y_scale, count, &c));
    result.values = y;
    result.scale = y_scale;
    return heads_output(call, 0, a->type, rank, &result);
}
