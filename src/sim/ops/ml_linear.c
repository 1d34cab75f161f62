/* The linear models and support vector machines of ai.onnx.ml. The specification leaves the layout
 * of an SVM's attributes open; converters use LIBSVM's. */
#include "sim/support/scores.h"

#include <string.h>

static inexact dot(const double *a, const double *b, size_t count)
{
    inexact total = {0};
    for (size_t k = 0; k < count; k++)
        total = inexact_add(total, inexact_of(a[k] * b[k]));
    return total;
}

static oxp_status require_matrix(const oxp_tensor *t, const char *name, size_t rows, size_t columns)
{
    size_t count;
    if (!checked_size(&count, rows, columns) || count != t->count)
        return op_invalid("%s has %zu values, but needs %zu times %zu", name, t->count, rows,
                          columns);
    return OXP_OK;
}

static oxp_status read_matrix(const oxp_tensor **out, op_call *call, const char *name, size_t rows,
                              size_t columns)
{
    OXP_TRY(table_of_class(out, call, name, CLASS_FLOAT));
    return require_matrix(*out, name, rows, columns);
}

/* One score can stand for two classes: it is the second one's, and its negative the first one's. */
static void mirror_score(predictor *p)
{
    p->scores[1] = p->scores[0];
    p->scores[0] = inexact_times(p->scores[1], -1);
}

/* `offsets` has no value, one for all targets, or one each. */
static oxp_status predict_linearly(predictor *p, size_t targets, const char *offsets_name)
{
    const oxp_tensor *weights, *offsets;
    OXP_TRY(read_matrix(&weights, p->call, "coefficients", targets, p->features));
    OXP_TRY(table_of_class(&offsets, p->call, offsets_name, CLASS_FLOAT));
    if (offsets->count > 1)
        OXP_TRY(require_matrix(offsets, offsets_name, targets, 1));
    OXP_TRY(predictor_outputs(p, DT_FLOAT32, (int64_t)(p->classes ? p->classes->count : targets)));
    p->call->terms = p->features;
    for (size_t row = 0; row < p->rows; row++) {
        for (size_t k = 0; k < targets; k++)
            p->scores[k] = inexact_add(
                dot(p->x + row * p->features, weights->f + k * p->features, p->features),
                inexact_of(offsets->count ? offsets->f[k % offsets->count] : 0));
        if (targets < p->width)
            mirror_score(p);
        if (targets < p->width && p->transform == POST_NONE) {
            double rest = 1 - p->scores[1].value, reach = 0x1p-18 * (1 + p->scores[1].scale);
            op_allow(p->call, (leeway){1, 2 * row, 1, rest - reach, rest + reach,
                                       "one score s for two classes may mean -s or 1 - s"});
        }
        if (p->classes)
            predictor_choose_best(p, row);
        predictor_emit(p, row);
    }
    return OXP_OK;
}

static oxp_status linear_regressor(op_call *call)
{
    predictor p;
    OXP_TRY(predictor_open(&p, call, false));
    return predict_linearly(&p, (size_t)node_int(call->node, "targets", 1), "intercepts");
}

static oxp_status classify_linearly(predictor *p, const char *offsets_name)
{
    const oxp_tensor *weights;
    OXP_TRY(table_of_class(&weights, p->call, "coefficients", CLASS_FLOAT));
    bool one_score = p->classes->count == 2 && weights->count == p->features;
    return predict_linearly(p, one_score ? 1 : p->classes->count, offsets_name);
}

static oxp_status linear_classifier(op_call *call)
{
    predictor p;
    OXP_TRY(predictor_open(&p, call, true));
    return classify_linearly(&p, "intercepts");
}

enum {
    KERNEL_LINEAR,
    KERNEL_POLY,
    KERNEL_RBF,
    KERNEL_SIGMOID
};

typedef struct machine {
    int kernel;
    double gamma, shift, degree;
    size_t count; /* of support vectors */
    const oxp_tensor *vectors, *weights, *offsets;
    inexact *similarities; /* of the row at hand to each vector */
} machine;

static oxp_status read_machine(machine *m, predictor *p, size_t weight_rows, size_t offsets)
{
    static const char *const kernels[] = {"LINEAR", "POLY", "RBF", "SIGMOID", NULL};
    op_call *call = p->call;
    OXP_TRY(choose_name(&m->kernel, node_string(call->node, "kernel_type", "LINEAR"), "kernel_type",
                        kernels));
    const oxp_tensor *parameters;
    OXP_TRY(table_of_class(&parameters, call, "kernel_params", CLASS_FLOAT));
    m->gamma = parameters->count > 0 ? parameters->f[0] : 0;
    m->shift = parameters->count > 1 ? parameters->f[1] : 0;
    m->degree = parameters->count > 2 ? parameters->f[2] : 0;
    OXP_TRY(read_matrix(&m->vectors, call, "support_vectors", m->count, p->features));
    OXP_TRY(read_matrix(&m->weights, call, "coefficients", weight_rows, m->count));
    OXP_TRY(read_matrix(&m->offsets, call, "rho", offsets, 1));
    call->terms = MAX(m->count, p->features);
    return ARENA_NEW(&m->similarities, call->scratch, m->count);
}

static inexact similarity(const machine *m, const double *x, const double *vector, size_t features)
{
    if (m->kernel == KERNEL_RBF) {
        inexact distance = {0};
        for (size_t k = 0; k < features; k++)
            distance = inexact_add(distance, inexact_square((inexact){
                                                 x[k] - vector[k], fabs(x[k]) + fabs(vector[k])}));
        double value = exp(-m->gamma * distance.value);
        return inexact_through(distance, value, m->gamma * value);
    }
    inexact product = dot(x, vector, features);
    if (m->kernel == KERNEL_LINEAR)
        return product;
    inexact base = inexact_add(inexact_times(product, m->gamma), inexact_of(m->shift));
    if (m->kernel == KERNEL_POLY)
        return inexact_through(base, pow(base.value, m->degree),
                               m->degree * pow(base.value, m->degree - 1));
    double value = tanh(base.value);
    return (inexact){value, 1 + (1 - value * value) * base.scale};
}

static oxp_status compare_with_vectors(machine *m, const predictor *p, size_t row)
{
    for (size_t v = 0; v < m->count; v++)
        m->similarities[v] =
            similarity(m, p->x + row * p->features, m->vectors->f + v * p->features, p->features);
    return op_tick(p->call);
}

static inexact weigh(const machine *m, size_t weight_row, size_t begin, size_t end)
{
    inexact total = {0};
    for (size_t v = begin; v < end; v++)
        total = inexact_add(
            total, inexact_times(m->similarities[v], m->weights->f[weight_row * m->count + v]));
    return total;
}

static oxp_status svm_regressor(op_call *call)
{
    predictor p;
    OXP_TRY(predictor_open(&p, call, false));
    machine m = {.count = (size_t)node_int(call->node, "n_supports", 0)};
    if (m.count == 0) {
        /* Without support vectors, the coefficients are the one vector of a linear kernel. */
        OXP_TRY(read_matrix(&m.vectors, call, "coefficients", 1, p.features));
        OXP_TRY(read_matrix(&m.offsets, call, "rho", 1, 1));
    } else {
        OXP_TRY(read_machine(&m, &p, 1, 1));
    }
    bool one_class = node_int(call->node, "one_class", 0);
    OXP_TRY(predictor_outputs(&p, DT_FLOAT32, 1));
    for (size_t row = 0; row < p.rows; row++) {
        OXP_TRY(compare_with_vectors(&m, &p, row));
        inexact sum = m.count ? weigh(&m, 0, 0, m.count)
                              : dot(p.x + row * p.features, m.vectors->f, p.features);
        sum = inexact_add(sum, inexact_of(m.offsets->f[0]));
        if (one_class && sign_is_doubtful(sum))
            op_allow(call, (leeway){0, row, 1, -1, 1, "the sample lies on the boundary"});
        p.scores[0] = one_class ? inexact_of(sum.value > 0 ? 1 : -1) : sum;
        predictor_emit(&p, row);
    }
    return OXP_OK;
}

/* One duel for each pair of classes, in the order (0,1), (0,2), ... */
typedef struct tournament {
    size_t classes, pairs;
    size_t *starts;                    /* of each class's support vectors, and their end */
    inexact *duels;                    /* positive when the first of the pair wins */
    const oxp_tensor *slopes, *shifts; /* of Platt's sigmoids; empty without probabilities */
    size_t *votes, *sure, *possible;
    double *form, *shares;
} tournament;

static void hold_duels(tournament *t, const machine *m)
{
    for (size_t k = 0; k < t->classes; k++)
        t->votes[k] = t->sure[k] = t->possible[k] = 0;
    for (size_t i = 0, pair = 0; i < t->classes; i++) {
        for (size_t j = i + 1; j < t->classes; j++, pair++) {
            inexact both = inexact_add(weigh(m, j - 1, t->starts[i], t->starts[i + 1]),
                                       weigh(m, i, t->starts[j], t->starts[j + 1]));
            t->duels[pair] = inexact_add(both, inexact_of(m->offsets->f[pair]));
            bool first_wins = t->duels[pair].value > 0, close = sign_is_doubtful(t->duels[pair]);
            size_t winner = first_wins ? i : j, loser = first_wins ? j : i;
            t->votes[winner]++;
            t->possible[winner]++;
            t->sure[winner] += !close;
            t->possible[loser] += close;
        }
    }
}

static void choose_winner(predictor *p, size_t row, const tournament *t)
{
    size_t best = 0, surest = 0;
    for (size_t k = 1; k < t->classes; k++) {
        best = t->votes[k] > t->votes[best] ? k : best;
        surest = t->sure[k] > t->sure[surest] ? k : surest;
    }
    predictor_choose(p, row, best);
    for (size_t k = 0; k < t->classes; k++)
        if (k != best && t->possible[k] + (k <= surest) > t->sure[surest])
            predictor_allow(p, row, k);
}

/* The quadratic form whose minimum on the simplex best fits the pairwise probabilities (Wu, Lin
 * and Weng, 2004, second method). Returns the scale of its entries. */
static double build_form(tournament *t)
{
    size_t n = t->classes;
    double scale = 1;
    memset(t->form, 0, n * n * sizeof *t->form);
    for (size_t i = 0, pair = 0; i < n; i++) {
        for (size_t j = i + 1; j < n; j++, pair++) {
            inexact logit = inexact_add(inexact_times(t->duels[pair], t->slopes->f[pair]),
                                        inexact_of(t->shifts->f[pair]));
            double wins = fmin(fmax(1 / (1 + exp(logit.value)), 1e-7), 1 - 1e-7), loses = 1 - wins;
            t->form[i * n + i] += loses * loses;
            t->form[j * n + j] += wins * wins;
            t->form[i * n + j] = t->form[j * n + i] = -wins * loses;
            scale = fmax(scale, 1 + wins * loses * logit.scale);
        }
    }
    return scale;
}

/* How far the form's gradient along class `k` is from its mean, which it equals at the minimum. */
static double imbalance(const tournament *t, size_t k, double level)
{
    return dot(t->form + k * t->classes, t->shares, t->classes).value - level;
}

static double form_value(const tournament *t)
{
    double total = 0;
    for (size_t k = 0; k < t->classes; k++)
        total += t->shares[k] * imbalance(t, k, 0);
    return total;
}

static void improve_shares(tournament *t, double level)
{
    for (size_t k = 0; k < t->classes; k++) {
        double diagonal = t->form[k * t->classes + k], gradient = imbalance(t, k, 0);
        double step = (level - gradient) / diagonal;
        level = (level + step * (step * diagonal + 2 * gradient)) / ((1 + step) * (1 + step));
        t->shares[k] += step;
        for (size_t other = 0; other < t->classes; other++)
            t->shares[other] /= 1 + step;
    }
}

/* Stops as early as LIBSVM does, since the third digit of the probabilities depends on that. */
static void couple_duels(predictor *p, size_t row, tournament *t)
{
    double scale = build_form(t), tolerance = 0.005 / (double)t->classes;
    bool might_stop_elsewhere = false;
    for (size_t k = 0; k < t->classes; k++)
        t->shares[k] = 1 / (double)t->classes;
    for (int sweep = 0; sweep < 100; sweep++) {
        double level = form_value(t), worst = 0;
        for (size_t k = 0; k < t->classes; k++)
            worst = fmax(worst, fabs(imbalance(t, k, level)));
        might_stop_elsewhere |= sign_is_doubtful((inexact){worst - tolerance, scale});
        if (worst < tolerance)
            break;
        improve_shares(t, level);
    }
    for (size_t k = 0; k < t->classes; k++) {
        p->scores[k] = (inexact){t->shares[k], scale};
        if (might_stop_elsewhere)
            op_allow(p->call,
                     (leeway){1, row * t->classes + k, 1, t->shares[k] - 0.01, t->shares[k] + 0.01,
                              "the fit of the probabilities may stop a sweep apart"});
    }
}

static oxp_status read_tournament(tournament *t, machine *m, predictor *p, const oxp_tensor *sizes)
{
    op_call *call = p->call;
    t->classes = p->classes->count;
    if (sizes->count != t->classes || t->classes < 2)
        return op_invalid("vectors_per_class needs an entry for each of two or more classes");
    t->pairs = t->classes * (t->classes - 1) / 2;
    OXP_TRY(ARENA_NEW(&t->starts, call->scratch, t->classes + 1));
    for (size_t k = 0; k < t->classes; k++) {
        if ((uint64_t)sizes->i[k] > INT32_MAX)
            return op_invalid("vectors_per_class holds %lld", (long long)sizes->i[k]);
        t->starts[k + 1] = t->starts[k] + (size_t)sizes->i[k];
    }
    m->count = t->starts[t->classes];
    OXP_TRY(read_machine(m, p, t->classes - 1, t->pairs));
    OXP_TRY(table_of_class(&t->slopes, call, "prob_a", CLASS_FLOAT));
    size_t sigmoids = t->slopes->count ? t->pairs : 0;
    OXP_TRY(require_matrix(t->slopes, "prob_a", sigmoids, 1));
    OXP_TRY(read_matrix(&t->shifts, call, "prob_b", sigmoids, 1));

    OXP_TRY(ARENA_NEW(&t->duels, call->scratch, t->pairs));
    OXP_TRY(ARENA_NEW(&t->votes, call->scratch, t->classes));
    OXP_TRY(ARENA_NEW(&t->sure, call->scratch, t->classes));
    OXP_TRY(ARENA_NEW(&t->possible, call->scratch, t->classes));
    OXP_TRY(ARENA_NEW(&t->form, call->scratch, t->classes * t->classes));
    return ARENA_NEW(&t->shares, call->scratch, t->classes);
}

static oxp_status svm_classifier(op_call *call)
{
    predictor p;
    const oxp_tensor *sizes;
    OXP_TRY(predictor_open(&p, call, true));
    OXP_TRY(table_of_class(&sizes, call, "vectors_per_class", CLASS_INTEGER));
    if (sizes->count == 0)
        return classify_linearly(&p, "rho");

    machine m = {0};
    tournament t = {0};
    OXP_TRY(read_tournament(&t, &m, &p, sizes));
    bool probabilities = t.slopes->count > 0;
    OXP_TRY(
        predictor_outputs(&p, DT_FLOAT32, (int64_t)(probabilities ? t.classes : MAX(t.pairs, 2))));
    for (size_t row = 0; row < p.rows; row++) {
        OXP_TRY(compare_with_vectors(&m, &p, row));
        hold_duels(&t, &m);
        choose_winner(&p, row, &t);
        if (probabilities)
            couple_duels(&p, row, &t);
        else
            memcpy(p.scores, t.duels, t.pairs * sizeof *t.duels);
        if (!probabilities && t.pairs == 1)
            mirror_score(&p);
        predictor_emit(&p, row);
    }
    return OXP_OK;
}

const op_def ml_linear_ops[] = {
    {"LinearClassifier", linear_classifier, ROUNDING_SCALED, .domain = DOMAIN_ML},
    {"LinearRegressor", linear_regressor, ROUNDING_SCALED, .domain = DOMAIN_ML},
    {"SVMClassifier", svm_classifier, ROUNDING_SCALED, .domain = DOMAIN_ML},
    {"SVMRegressor", svm_regressor, ROUNDING_SCALED, .domain = DOMAIN_ML},
    {0},
};
