#include "sim/kernels/pack.h"

#include <string.h>

#define ROWS_AHEAD 8

static bool holds_doubles(const matrix *m)
{
    return m->form == FORM_WIDE ? m->type == DT_FLOAT32 || dtype_is_float(m->type)
                                : m->type == DT_FLOAT64;
}

size_t matrix_element_size(const matrix *m)
{
    return m->form == FORM_WIDE ? sizeof(double) : dtype_bits(m->type) / 8;
}

void matrix_read(double *out, const kernel_set *kernels, const matrix *m, size_t index,
                 size_t stride, size_t count)
{
    const loose_float *floats = m->data;
    const loose_double *doubles = m->data;
    if (holds_floats(m) && stride == 1) {
        kernels->widen_float32(out, floats + index, count);
    } else if (holds_floats(m)) {
        for (size_t i = 0; i < count; i++)
            out[i] = floats[index + i * stride];
    } else if (holds_doubles(m) && stride == 1) {
        memcpy(out, doubles + index, count * sizeof *out);
    } else if (holds_doubles(m)) {
        for (size_t i = 0; i < count; i++)
            out[i] = doubles[index + i * stride];
    } else {
        const oxp_tensor view = {.type = m->type, .form = m->form, .data = (void *)m->data};
        size_t run = stride == 1 ? count : 1;
        for (size_t i = 0; i < count; i += run)
            tensor_read_doubles(out + i, &view, index + i * stride, run);
    }
}

const double *left_in_place(const kernel_set *kernels, const matrix *a, matrix_part part)
{
    bool fits = part.rows == kernels->tile_rows && a->at.column_stride == 1 && holds_doubles(a) &&
                (uintptr_t)a->data % sizeof(double) == 0;
    return fits ? (const double *)a->data + matrix_corner(a, part) : NULL;
}

void pack_left(double *out, const kernel_set *kernels, const matrix *a, matrix_part part)
{
    size_t corner = matrix_corner(a, part);
    for (size_t r = 0; r < part.rows; r++)
        matrix_read(out + r * LEFT_STRIDE, kernels, a, corner + r * a->at.row_stride,
                    a->at.column_stride, part.columns);
    for (size_t r = part.rows; r < kernels->tile_rows; r++)
        memset(out + r * LEFT_STRIDE, 0, part.columns * sizeof *out);
}

/* A block's rows lie a page or more apart, where the hardware does not foresee them. */
static void prefetch_row(const matrix *b, size_t index, size_t columns)
{
    size_t size = matrix_element_size(b);
    const char *row = (const char *)b->data + index * size;
    for (size_t offset = 0; offset < columns * size; offset += CACHE_LINE)
        __builtin_prefetch(row + offset, 0, 2);
    __builtin_prefetch(row + columns * size - 1, 0, 2);
}

static void pack_by_rows(double *out, size_t panel_stride, const kernel_set *kernels,
                         const matrix *b, matrix_part part)
{
    bool floats = b->at.column_stride == 1 && holds_floats(b);
    bool doubles = b->at.column_stride == 1 && holds_doubles(b);
    size_t index = matrix_corner(b, part);
    for (size_t r = 0; r < part.rows; r++, index += b->at.row_stride) {
        double *to = out + r * kernels->tile_columns;
        if ((floats || doubles) && r + ROWS_AHEAD < part.rows)
            prefetch_row(b, index + ROWS_AHEAD * b->at.row_stride, part.columns);
        if (floats) {
            kernels->deal_float32(to, panel_stride, (const loose_float *)b->data + index,
                                  part.columns);
        } else if (doubles) {
            kernels->deal_float64(to, panel_stride, (const loose_double *)b->data + index,
                                  part.columns);
        } else {
            double row[MAX_BLOCK_COLUMNS];
            matrix_read(row, kernels, b, index, b->at.column_stride, part.columns);
            kernels->deal_float64(to, panel_stride, row, part.columns);
        }
    }
}

/* For an operand whose columns are contiguous. Every tier's tile_columns is a multiple of 4. */
static void pack_by_columns(double *out, size_t panel_stride, const kernel_set *kernels,
                            const matrix *b, matrix_part part)
{
    enum {
        GROUP = 4
    };
    size_t width = kernels->tile_columns, corner = matrix_corner(b, part);
    double group[GROUP][BLOCK_DEPTH];
    for (size_t j = 0; j < part.columns || j % width; j += GROUP) {
        for (size_t g = 0; g < GROUP; g++) {
            if (j + g < part.columns)
                matrix_read(group[g], kernels, b, corner + (j + g) * b->at.column_stride, 1,
                            part.rows);
            else
                memset(group[g], 0, part.rows * sizeof *out);
        }
        double *to = out + j / width * panel_stride + j % width;
        for (size_t r = 0; r < part.rows; r++)
            for (size_t g = 0; g < GROUP; g++)
                to[r * width + g] = group[g][r];
    }
}

/* The copies that make one row of patches from one channel. All channels share them. */
typedef struct run_list {
    copy_run runs[MAX_BLOCK_COLUMNS];
    size_t count;
    size_t width, panel_stride, step;
    size_t panel, column; /* where the next run goes */
} run_list;

static void add_run(run_list *list, int64_t from, size_t count)
{
    while (count > 0) {
        size_t part = MIN(count, list->width - list->column);
        list->runs[list->count++] = (copy_run){from, list->panel + list->column, part};
        if (from >= 0)
            from += (int64_t)(part * list->step);
        count -= part;
        list->column += part;
        if (list->column == list->width) {
            list->column = 0;
            list->panel += list->panel_stride;
        }
    }
}

/* Where the input line starts that `tap` reads for the outputs on the line `at`; -1 in padding. */
static int64_t line_start(const sliding *s, const int64_t *at, const int64_t *tap)
{
    int64_t start = 0;
    for (int d = 0; d < s->rank - 1; d++) {
        int64_t position = sliding_position(&s->axes[d], at[d], tap[d]);
        if (position < 0 || position >= s->axes[d].input)
            return -1;
        start = start * s->axes[d].input + position;
    }
    return start * s->axes[s->rank - 1].input;
}

static void list_runs(run_list *list, const sliding *s, size_t tap_index, matrix_part part)
{
    int64_t tap[MAX_RANK] = {0}, at[MAX_RANK] = {0};
    sliding_tap_at(tap, s, tap_index);
    sliding_output_at(at, s, part.column);
    int last = s->rank - 1;
    const sliding_axis *axis = &s->axes[last];
    span inside = sliding_outputs(axis, tap[last]);
    list->count = list->panel = list->column = 0;
    for (int64_t left = (int64_t)part.columns; left > 0; sliding_next_line(at, s)) {
        int64_t begin = at[last], end = MIN(axis->output, begin + left);
        int64_t start = line_start(s, at, tap);
        int64_t low = start < 0 ? end : MIN(MAX(inside.begin, begin), end);
        int64_t high = MIN(MAX(inside.end, low), end);
        add_run(list, -1, low - begin);
        add_run(list, start + sliding_position(axis, low, tap[last]), high - low);
        add_run(list, -1, end - high);
        left -= end - begin;
    }
    if (list->column)
        add_run(list, -1, list->width - list->column);
}

/* `list` has its width and its panel_stride. An image of stored floats is packed as floats. */
static void pack_patches(void *out, run_list *list, const kernel_set *kernels, const product *p,
                         matrix_part part)
{
    const sliding *s = p->patches;
    size_t taps = s->kernel_count, image = layout_start(&p->b.at, part.batch);
    list->step = s->axes[s->rank - 1].stride;
    for (size_t first = 0; first < MIN(taps, part.rows); first++) {
        list_runs(list, s, (part.row + first) % taps, part);
        size_t channel = image + (part.row + first) / taps * s->input_count;
        for (size_t r = first; r < part.rows; r += taps, channel += s->input_count) {
            if (holds_floats(&p->b))
                kernels->copy_float_runs((float *)out + r * list->width,
                                         (const loose_float *)p->b.data + channel, list->runs,
                                         list->count, list->step);
            else
                kernels->copy_runs((double *)out + r * list->width,
                                   (const double *)p->b.data + channel, list->runs, list->count,
                                   list->step);
        }
    }
}

static void start_runs(run_list *list, size_t width, size_t panel_stride)
{
    list->width = width;
    list->panel_stride = panel_stride;
    list->step = 1;
    list->count = list->panel = list->column = 0;
}

void pack_right(double *out, size_t panel_stride, const kernel_set *kernels, const product *p,
                matrix_part part)
{
    run_list list;
    start_runs(&list, kernels->tile_columns, panel_stride);
    if (p->patches)
        pack_patches(out, &list, kernels, p, part);
    else if (p->b.at.row_stride == 1 && p->b.at.column_stride != 1)
        pack_by_columns(out, panel_stride, kernels, &p->b, part);
    else
        pack_by_rows(out, panel_stride, kernels, &p->b, part);
}

/* In pieces, so that the rows that are written stay in the cache. */
static void pack_float_columns(float *out, size_t panel_stride, const matrix *b, matrix_part part)
{
    enum {
        PIECE = 128
    };
    const loose_float *corner = (const loose_float *)b->data + matrix_corner(b, part);
    for (size_t panel = 0; panel < part.columns; panel += DRAFT_COLUMNS, out += panel_stride) {
        for (size_t first = 0; first < part.rows; first += PIECE) {
            for (size_t j = 0; j < DRAFT_COLUMNS; j++) {
                bool inside = panel + j < part.columns;
                const loose_float *column = corner + (inside ? panel + j : 0) * b->at.column_stride;
                for (size_t r = first; r < MIN(first + PIECE, part.rows); r++)
                    out[r * DRAFT_COLUMNS + j] = inside ? column[r * b->at.row_stride] : 0;
            }
        }
    }
}

void pack_floats(float *out, size_t panel_stride, const kernel_set *kernels, const product *p,
                 matrix_part part)
{
    run_list list;
    start_runs(&list, DRAFT_COLUMNS, panel_stride);
    if (p->patches) {
        pack_patches(out, &list, kernels, p, part);
        return;
    }
    if (p->b.at.column_stride != 1) {
        pack_float_columns(out, panel_stride, &p->b, part);
        return;
    }
    add_run(&list, 0, part.columns);
    add_run(&list, -1, list.column ? DRAFT_COLUMNS - list.column : 0);
    size_t index = matrix_corner(&p->b, part);
    for (size_t r = 0; r < part.rows; r++, index += p->b.at.row_stride) {
        if (r + 2 * ROWS_AHEAD < part.rows)
            prefetch_row(&p->b, index + 2 * ROWS_AHEAD * p->b.at.row_stride, part.columns);
        kernels->copy_float_runs(out + r * DRAFT_COLUMNS, (const loose_float *)p->b.data + index,
                                 list.runs, list.count, 1);
    }
}
