/* Seeded products of every layout, and their plain definition. */
#ifndef OXP_TESTS_PRODUCT_CASE_H
#define OXP_TESTS_PRODUCT_CASE_H

#include "base/random.h"
#include "sim/kernels/product.h"
#include <stdlib.h>
#include <string.h>

#define UNTOUCHED 12345.0 /* fills the results, and must stay between their rows */

typedef struct product_case {
    product p;
    sliding window;
    size_t result_count;
    double *a, *b; /* the operands' arrays as doubles */
    size_t a_count, b_count;
    void *owned[12];
    size_t owned_count;
    rng random;
} product_case;

/* Exactly as large as asked, so that a sanitizer sees any access past the end. */
static inline void *case_memory(product_case *c, size_t bytes)
{
    void *memory = calloc(MAX(bytes, 1), 1);
    if (!memory)
        abort();
    return c->owned[c->owned_count++] = memory;
}

static inline void case_free(product_case *c)
{
    while (c->owned_count)
        free(c->owned[--c->owned_count]);
}

static inline size_t pick(product_case *c, size_t low, size_t high)
{
    return low + rng_next(&c->random) % (high - low + 1);
}

/* Mostly small, but now and then past a block's edge. */
static inline size_t pick_size(product_case *c)
{
    size_t kind = pick(c, 0, 15);
    return kind == 0 ? pick(c, 0, 1) : kind < 3 ? 1 : kind < 6 ? pick(c, 230, 300) : pick(c, 2, 52);
}

static inline double *random_doubles(product_case *c, size_t count)
{
    double *values = case_memory(c, count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = 8 * rng_uniform(&c->random) - 4;
    return values;
}

static inline matrix random_matrices(double **values, product_case *c, size_t rows, size_t columns)
{
    static const dtype types[] = {DT_FLOAT32, DT_FLOAT32, DT_FLOAT64, DT_FLOAT16, DT_INT4};
    size_t step = pick(c, 0, 7) ? 1 : 2, batches = c->p.batches;
    bool transposed = pick(c, 0, 1);
    size_t line = (transposed ? rows : columns) * step + pick(c, 0, 1) * 3;
    size_t size = line * (transposed ? columns : rows);
    matrix m = {.type = types[pick(c, 0, 4)], .at = {pick(c, 0, 2), line, step, size}};
    size_t kind = pick(c, 0, 2), count = m.at.first + batches * size;
    if (kind == 0)
        m.at.batch_stride = 0;
    if (kind == 1) {
        size_t *starts = case_memory(c, batches * sizeof *starts);
        for (size_t i = 0; i < batches; i++)
            starts[i] = pick(c, 0, batches - 1) * size;
        m.at.starts = starts;
    }
    *values = random_doubles(c, count);
    *(values == &c->a ? &c->a_count : &c->b_count) = count;
    int64_t *wide = case_memory(c, count * sizeof *wide);
    for (size_t i = 0; m.type == DT_INT4 && i < count; i++)
        (*values)[i] = (double)(wide[i] = (int64_t)(*values)[i]);
    if (m.type != DT_INT4) {
        dtype_round_all(m.type, *values, count);
        memcpy(wide, *values, count * sizeof *wide);
    }
    m.form = pick(c, 0, 1) ? FORM_WIDE : FORM_STORED;
    m.data = wide;
    if (m.form == FORM_STORED) {
        char *unaligned = (char *)case_memory(c, dtype_stored_size(m.type, count) + 1) + 1;
        dtype_narrow(unaligned, m.type, wide, 0, count);
        m.data = unaligned;
    }
    return transposed ? matrix_transposed(m) : m;
}

static inline void random_patches(product_case *c)
{
    sliding *s = &c->window;
    *s = (sliding){
        .rank = (int)pick(c, 1, 3), .input_count = 1, .output_count = 1, .kernel_count = 1};
    for (sliding_axis *axis = s->axes; axis < s->axes + s->rank; axis++) {
        axis->kernel = (int64_t)pick(c, 1, s->rank == 3 ? 3 : 5);
        axis->stride = (int64_t)pick(c, 1, 3);
        axis->dilation = (int64_t)pick(c, 1, 2);
        axis->pad_begin = (int64_t)pick(c, 0, 3);
        axis->input = (int64_t)pick(c, 1, s->rank == 1 ? 600 : s->rank == 2 ? 30 : 7);
        axis->output = axis->input / axis->stride + (int64_t)pick(c, 1, 2);
        s->input_count *= axis->input;
        s->output_count *= axis->output;
        s->kernel_count *= axis->kernel;
    }
    size_t channels = pick(c, 0, 1) ? 1 : pick(c, 2, 24);
    c->p.patches = s;
    c->p.m = pick(c, 1, channels == 1 ? 5 : 20);
    c->p.n = s->output_count;
    c->p.k = channels * s->kernel_count;
    c->b_count = c->p.batches * channels * s->input_count;
    c->b = random_doubles(c, c->b_count);
    c->p.b = matrix_of_doubles(c->b, channels, s->input_count);
}

/* The results are left to the caller: `result_count` doubles each. */
static inline void case_make(product_case *c, uint64_t seed)
{
    *c = (product_case){.random = {seed}};
    product *p = &c->p;
    p->batches = pick(c, 1, 3);
    if (seed % 2) {
        random_patches(c);
    } else {
        p->m = pick_size(c);
        p->n = pick_size(c);
        p->k = pick_size(c);
        p->k += p->m * p->n < 300 && pick(c, 0, 3) == 0 ? 1000 : 0;
        p->b = random_matrices(&c->b, c, p->k, p->n);
        p->column_bias = pick(c, 0, 2) ? NULL : random_doubles(c, p->n);
    }
    p->a = random_matrices(&c->a, c, p->m, p->k);
    p->bias_groups = pick(c, 1, 2);
    p->row_bias = pick(c, 0, 1) ? NULL : random_doubles(c, p->bias_groups * p->m);
    p->round_float32 = pick(c, 0, 3) == 0;
    p->c_at = layout_dense(p->m, p->n + pick(c, 0, 1) * 5);
    p->c_at.first = pick(c, 0, 1);
    c->result_count = p->c_at.first + p->batches * p->c_at.batch_stride;
}

static inline double *case_result(const product_case *c)
{
    double *result = malloc(MAX(c->result_count, 1) * sizeof *result);
    if (!result)
        abort();
    for (size_t i = 0; i < c->result_count; i++)
        result[i] = UNTOUCHED;
    return result;
}

static inline double right_element(const product_case *c, size_t batch, size_t row, size_t column)
{
    const matrix_layout *at = &c->p.b.at;
    const sliding *s = c->p.patches;
    if (!s)
        return c->b[layout_start(at, batch) + row * at->row_stride + column * at->column_stride];
    size_t index = 0, stride = 1;
    for (int d = s->rank - 1; d >= 0; d--) {
        const sliding_axis *axis = &s->axes[d];
        int64_t position = (int64_t)column % axis->output * axis->stride +
                           (int64_t)row % axis->kernel * axis->dilation - axis->pad_begin;
        if (position < 0 || position >= axis->input)
            return 0;
        index += position * stride;
        stride *= axis->input;
        column /= axis->output;
        row /= axis->kernel;
    }
    return c->b[layout_start(at, batch) + row * s->input_count + index];
}

/* The definition, term by term, and not rounded to float32. */
static inline void case_expect(double *sums, double *sizes, const product_case *c)
{
    const product *p = &c->p;
    double *column = calloc(p->k + 1, sizeof *column);
    for (size_t at = 0; column && at < p->batches * p->n; at++) {
        size_t batch = at / p->n, j = at % p->n;
        for (size_t t = 0; t < p->k; t++)
            column[t] = right_element(c, batch, t, j);
        for (size_t i = 0; i < p->m; i++) {
            const double *row = c->a + layout_start(&p->a.at, batch) + i * p->a.at.row_stride;
            double first = p->row_bias ? p->row_bias[batch % p->bias_groups * p->m + i] : 0;
            double second = p->column_bias ? p->column_bias[j] : 0;
            double sum = first + second, size = fabs(first) + fabs(second);
            for (size_t t = 0; t < p->k; t++) {
                sum += row[t * p->a.at.column_stride] * column[t];
                size += fabs(row[t * p->a.at.column_stride] * column[t]);
            }
            size_t index = layout_start(&p->c_at, batch) + i * p->c_at.row_stride + j;
            sums[index] = sum;
            sizes[index] = size;
        }
    }
    free(column);
}

/* The first element that is off, or SIZE_MAX. */
static inline size_t case_first_wrong(const product_case *c, const double *sums,
                                      const double *sizes)
{
    for (size_t i = 0; i < c->result_count; i++) {
        double got = c->p.c[i], allowed = 1e-14 * sizes[i];
        if (c->p.round_float32)
            allowed += 0x1p-24 * fabs(sums[i]);
        if (!(fabs(got - sums[i]) <= allowed) || (c->p.round_float32 && got != (float)got))
            return i;
        if (c->p.magnitude && !(fabs(c->p.magnitude[i] - sizes[i]) <= 1e-5 * sizes[i]))
            return i;
    }
    return SIZE_MAX;
}

#endif
