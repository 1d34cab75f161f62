/* Einsum, as a chain of batched matrix products from left to right. */
#include "sim/support/broadcast.h"
#include "sim/support/linear.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Labels are numbered: the letters in ASCII order, then the axes of the ellipsis. */
enum {
    LETTERS = 52,
    LABELS = LETTERS + MAX_RANK
};

typedef struct label_list {
    int count;
    uint8_t labels[LABELS];
} label_list;

/* A label that an operand lacks, or broadcasts, has the stride 0. */
typedef struct operand {
    const oxp_tensor *tensor;
    int64_t strides[LABELS];
} operand;

typedef struct equation {
    op_call *call;
    operand *operands;
    label_list output;
    int64_t sizes[LABELS];
    size_t uses[LABELS];
    size_t needed_until[LABELS]; /* the last operand that has it; SIZE_MAX for the output */
    int ellipsis_rank;
    bool absolute; /* whether it is the scale that is being computed */
} equation;

static int label_of(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' : c >= 'a' && c <= 'z' ? c - 'a' + 26 : -1;
}

static void add_label(label_list *list, int label)
{
    list->labels[list->count++] = (uint8_t)label;
}

/* The ellipsis stands for the last `ellipsis_rank` of the labels that are kept for it. */
static oxp_status parse_term(label_list *out, str term, int ellipsis_rank)
{
    bool ellipsis_seen = false;
    out->count = 0;
    for (size_t i = 0; i < term.size; i++) {
        if (!ellipsis_seen && str_starts_with((str){term.data + i, term.size - i}, "...")) {
            for (int d = 0; d < ellipsis_rank; d++)
                add_label(out, LABELS - ellipsis_rank + d);
            ellipsis_seen = true;
            i += 2;
        } else if (label_of(term.data[i]) >= 0 && out->count < MAX_RANK) {
            add_label(out, label_of(term.data[i]));
        } else {
            return op_invalid("\"%.*s\" is not a valid term of an equation", STR_ARG(term));
        }
    }
    return OXP_OK;
}

static oxp_status read_operand(equation *e, size_t slot, str term)
{
    const oxp_tensor *t = op_input(e->call, slot);
    if (!t || t->type != op_input(e->call, 0)->type)
        return op_invalid("its inputs must all be given, and have one type");
    label_list axes;
    OXP_TRY(parse_term(&axes, term, 0));
    int ellipsis_rank = MAX(t->rank - axes.count, 0);
    OXP_TRY(parse_term(&axes, term, ellipsis_rank));
    if (axes.count != t->rank)
        return op_invalid("the term \"%.*s\" does not fit input %zu, which is %s", STR_ARG(term),
                          slot, SHAPE_OF(t));
    e->ellipsis_rank = MAX(e->ellipsis_rank, ellipsis_rank);
    e->operands[slot].tensor = t;
    int64_t strides[MAX_RANK];
    dense_strides(strides, t->rank, t->dims);
    for (int d = 0; d < t->rank; d++) {
        int label = axes.labels[d];
        e->uses[label]++;
        if (t->dims[d] == 1)
            continue;
        if (e->sizes[label] != 1 && e->sizes[label] != t->dims[d])
            return op_invalid("axis %d of input %zu has the size %" PRId64
                              ", but its label has %" PRId64 " elsewhere",
                              d, slot, t->dims[d], e->sizes[label]);
        e->sizes[label] = t->dims[d];
        e->operands[slot].strides[label] += strides[d];
        e->needed_until[label] = slot;
    }
    return OXP_OK;
}

static oxp_status read_output(equation *e, const char *arrow, const char *end)
{
    if (arrow) {
        OXP_TRY(parse_term(&e->output, (str){arrow + 2, end - arrow - 2}, e->ellipsis_rank));
    } else {
        OXP_TRY(parse_term(&e->output, str_of("..."), e->ellipsis_rank));
        for (int label = 0; label < LETTERS; label++)
            if (e->uses[label] == 1)
                add_label(&e->output, label);
    }
    if (e->output.count > MAX_RANK)
        return op_unsupported("its output has more than %d axes", MAX_RANK);
    for (int d = 0; d < e->output.count; d++) {
        int label = e->output.labels[d];
        if (!e->uses[label] || e->needed_until[label] == SIZE_MAX)
            return op_invalid(
                "the equation's output repeats a label, or has one that no input has");
        e->needed_until[label] = SIZE_MAX;
    }
    return OXP_OK;
}

static oxp_status read_equation(equation *e)
{
    op_call *call = e->call;
    str given = node_string(call->node, "equation", "");
    char *text, *end;
    OXP_TRY(ARENA_NEW(&text, call->scratch, given.size + 1));
    OXP_TRY(ARENA_NEW(&e->operands, call->scratch, call->input_count));
    end = text;
    for (size_t i = 0; i < given.size; i++)
        if (given.data[i] != ' ')
            *end++ = given.data[i];
    for (int label = 0; label < LABELS; label++)
        e->sizes[label] = 1;

    const char *arrow = strstr(text, "->"), *inputs_end = arrow ? arrow : end, *term = text;
    for (size_t slot = 0; slot < call->input_count; slot++) {
        const char *comma = memchr(term, ',', inputs_end - term);
        if ((comma == NULL) != (slot + 1 == call->input_count))
            return op_invalid(
                "the equation \"%.*s\" does not have a term for each of its %zu inputs",
                STR_ARG(given), call->input_count);
        OXP_TRY(read_operand(e, slot, (str){term, (comma ? comma : inputs_end) - term}));
        term = comma ? comma + 1 : inputs_end;
    }
    return read_output(e, arrow, end);
}

static oxp_status count_of(int64_t *out, const equation *e, const label_list *list)
{
    *out = 1;
    for (int i = 0; i < list->count; i++)
        if (!checked_mul(out, *out, e->sizes[list->labels[i]]))
            return op_unsupported("an intermediate result is too large");
    return OXP_OK;
}

static void append(label_list *list, const label_list *more)
{
    for (int i = 0; i < more->count; i++)
        add_label(list, more->labels[i]);
}

/* Moves on to the next combination of the labels' values; false after the last. */
static bool advance(int64_t *at, int64_t *index, const equation *e, const operand *x,
                    const label_list *list)
{
    for (int i = list->count - 1; i >= 0; i--) {
        int label = list->labels[i];
        *index += x->strides[label];
        if (++at[label] < e->sizes[label])
            return true;
        *index -= at[label] * x->strides[label];
        at[label] = 0;
    }
    return false;
}

/* With nothing to sum, arranging is a strided copy. False when it has too many axes for that. */
static bool copy_arranged(void *out, const equation *e, const operand *x, const label_list *kept)
{
    if (kept->count > MAX_RANK)
        return false;
    walk w = {.rank = kept->count, .count = 1};
    for (int d = 0; d < w.rank; d++) {
        w.dims[d] = e->sizes[kept->labels[d]];
        w.strides[0][d] = x->strides[kept->labels[d]];
        w.count *= (size_t)w.dims[d];
    }
    walk_copy(e->call->pool, &w, out, x->tensor->data, sizeof(double));
    double *floats = out;
    for (size_t i = 0; e->absolute && i < w.count; i++)
        floats[i] = fabs(floats[i]);
    return true;
}

/* Writes the operand out densely in the order of `kept`, summing over its other labels. */
static void arrange(void *out, const equation *e, const operand *x, const label_list *kept)
{
    label_list summed = {0};
    for (int label = 0; label < LABELS; label++)
        if (x->strides[label] && !memchr(kept->labels, label, kept->count))
            add_label(&summed, label);
    if (summed.count == 0 && copy_arranged(out, e, x, kept))
        return;
    bool floating = dtype_is_float(x->tensor->type);
    double *floats = out;
    uint64_t *integers = out;
    int64_t at[LABELS] = {0}, index = 0;
    do {
        double sum = -0.0;
        uint64_t whole = 0;
        do {
            if (floating)
                sum += e->absolute ? fabs(x->tensor->f[index]) : x->tensor->f[index];
            else
                whole += (uint64_t)x->tensor->i[index];
        } while (advance(at, &index, e, x, &summed));
        if (floating)
            *floats++ = sum;
        else
            *integers++ = whole;
    } while (advance(at, &index, e, x, kept));
}

/* As a stack of matrices, with one list of labels for each of the three axes. */
static oxp_status arrange_stack(oxp_tensor **out, const equation *e, const operand *x,
                                const label_list *batch, const label_list *rows,
                                const label_list *columns)
{
    const label_list *axes[] = {batch, rows, columns};
    label_list all = {0};
    int64_t dims[3];
    for (int d = 0; d < 3; d++) {
        OXP_TRY(count_of(&dims[d], e, axes[d]));
        append(&all, axes[d]);
    }
    OXP_TRY(op_temporary(out, e->call, x->tensor->type, 3, dims));
    arrange((*out)->data, e, x, &all);
    return OXP_OK;
}

/* Replaces `so_far` with its product with the operand in `slot`. */
static oxp_status contract(operand *so_far, const equation *e, size_t slot)
{
    const operand *next = &e->operands[slot];
    label_list batch = {0}, rows = {0}, columns = {0}, inner = {0};
    for (int label = 0; label < LABELS; label++) {
        bool left = so_far->strides[label], right = next->strides[label];
        if (e->needed_until[label] > slot && (left || right))
            add_label(left && right ? &batch : left ? &rows : &columns, label);
        else if (left && right)
            add_label(&inner, label);
    }
    oxp_tensor *a, *b;
    OXP_TRY(arrange_stack(&a, e, so_far, &batch, &rows, &inner));
    OXP_TRY(arrange_stack(&b, e, next, &batch, &inner, &columns));
    sums y = {.slot = SUMS_TEMPORARY, .type = a->type};
    OXP_TRY(op_matmul(&y, e->call, a, b, 0));

    *so_far = (operand){y.values};
    append(&batch, &rows);
    append(&batch, &columns);
    int64_t stride = 1;
    for (int i = batch.count - 1; i >= 0; stride *= e->sizes[batch.labels[i--]])
        so_far->strides[batch.labels[i]] = stride;
    return OXP_OK;
}

static oxp_status evaluate(void *out, const equation *e)
{
    operand so_far = e->operands[0];
    for (size_t slot = 1; slot < e->call->input_count; slot++)
        OXP_TRY(contract(&so_far, e, slot));
    arrange(out, e, &so_far, &e->output);
    return OXP_OK;
}

static oxp_status einsum(op_call *call)
{
    equation e = {.call = call};
    OXP_TRY(read_equation(&e));
    int64_t dims[MAX_RANK];
    for (int d = 0; d < e.output.count; d++)
        dims[d] = e.sizes[e.output.labels[d]];
    sums y = {.slot = 0, .type = op_input(call, 0)->type};
    OXP_TRY(sums_make(&y, call, e.output.count, dims));

    double terms = 1;
    for (int label = 0; label < LABELS; label++)
        terms *= e.needed_until[label] == SIZE_MAX ? 1 : (double)e.sizes[label];
    if (y.values->count == 0 || !(terms > 0)) {
        memset(y.values->data, 0, tensor_bytes(y.values));
        if (y.scale)
            memset(y.scale, 0, tensor_bytes(y.values));
        return OXP_OK;
    }
    /* The scale is the same sum on absolute values, so the steps need none of their own. */
    bool bounds = call->bounds;
    call->bounds = false;
    oxp_status status = evaluate(y.values->data, &e);
    e.absolute = true;
    if (!status && y.scale)
        status = evaluate(y.scale, &e);
    call->bounds = bounds;
    call->terms = (size_t)MIN(terms, (double)MAX_ELEMENTS);
    return status;
}

const op_def einsum_ops[] = {
    {"Einsum", einsum, ROUNDING_SCALED, .required = 1},
    {0},
};
