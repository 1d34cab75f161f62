#include "edit/select.h"

#include "edit/attr_text.h"
#include "edit/select_type.h"
#include <fnmatch.h>
#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

typedef enum term_key {
    KEY_OP,
    KEY_DOMAIN,
    KEY_NAME,
    KEY_INDEX,
    KEY_INPUT,
    KEY_OUTPUT,
    KEY_SHAPE,
    KEY_DTYPE,
    KEY_ATTR,
    KEY_NONE,
} term_key;

static const char key_names[][8] = {"op",     "domain", "name",  "index", "input",
                                    "output", "shape",  "dtype", "attr"};

typedef struct term {
    term_key key;
    bool negated;
    const char *attr_name;
    const char *text;
    int64_t index;
    pcre2_code *pattern; /* for `~` */
} term;

typedef struct selection {
    VEC(term) terms;
    select_options options;
    node_list *nodes;
    arena *memory;
    arena scratch;
    buffer subject;
    pcre2_match_data *match;
    int trouble; /* what kept a pattern from an answer, or 0 */
} selection;

static size_t key_length(const char *text)
{
    return strcspn(text, "=~!,");
}

static term_key key_at(const char *text)
{
    str word = {text, key_length(text)};
    const char *relation = text + word.size + (text[word.size] == '!');
    if (*relation != '=' && *relation != '~')
        return KEY_NONE;
    if (str_starts_with(word, "attr."))
        return KEY_ATTR;
    term_key key = 0;
    while (key < KEY_ATTR && !str_is(word, key_names[key]))
        key++;
    return key < KEY_ATTR ? key : KEY_NONE;
}

/* A comma ends a term only before `WORD=` or `WORD~`, so lists and patterns may hold commas. */
static const char *term_end(const char *text)
{
    for (; *text; text++) {
        if (*text != ',')
            continue;
        const char *next = text + 1 + strspn(text + 1, " ");
        size_t size = strspn(next, "abcdefghijklmnopqrstuvwxyz_.");
        if (key_at(next) != KEY_NONE || (size && (next[size] == '=' || next[size] == '~')))
            break;
    }
    return text;
}

static oxp_status pattern_error(const char *what, int problem)
{
    PCRE2_UCHAR why[160] = "";
    pcre2_get_error_message(problem, why, sizeof why);
    return error_new(OXP_E_ARGUMENT, "%s (%s)", what, (const char *)why);
}

/* Over bytes, since names need not be UTF-8. */
static oxp_status compile_pattern(selection *s, term *t)
{
    if (!s->match && !(s->match = pcre2_match_data_create(1, NULL)))
        return error_memory();
    int problem;
    PCRE2_SIZE offset;
    t->pattern = pcre2_compile((PCRE2_SPTR)t->text, PCRE2_ZERO_TERMINATED,
                               PCRE2_DOTALL | PCRE2_DOLLAR_ENDONLY, &problem, &offset, NULL);
    return t->pattern ? OXP_OK
                      : error_context(pattern_error("not a regular expression", problem), "\"%s\"",
                                      t->text);
}

static oxp_status parse_term(selection *s, term *t, const char *text, const char *end)
{
    size_t size = key_length(text);
    if ((t->key = key_at(text)) == KEY_NONE)
        return error_new(OXP_E_ARGUMENT,
                         "\"%.*s\" is not a term such as op=Conv; the keys are op, domain, name, "
                         "index, input, output, shape, dtype and attr.NAME",
                         (int)(end - text), text);
    size_t prefix = strlen("attr.");
    t->attr_name = t->key == KEY_ATTR ? arena_copy(&s->scratch, text + prefix, size - prefix) : "";
    t->negated = text[size] == '!';
    const char *relation = text + size + t->negated;
    t->text = arena_copy(&s->scratch, relation + 1, (size_t)(end - relation - 1));
    if (!t->text || !t->attr_name)
        return error_memory();
    if (t->key == KEY_INDEX && (*relation == '~' || !str_to_int(&t->index, str_of(t->text))))
        return error_new(OXP_E_ARGUMENT, "index takes a number, as in index=392");
    if (t->key == KEY_DTYPE && *relation == '=')
        t->text = dtype_usual_name(t->text);
    if (t->key == KEY_DTYPE && *relation == '=' && !strpbrk(t->text, "*?[") &&
        !dtype_from_name(str_of(t->text)))
        return error_new(OXP_E_ARGUMENT, "\"%s\" is not an element type, such as float32 or int64",
                         t->text);
    return *relation == '~' ? compile_pattern(s, t) : OXP_OK;
}

static oxp_status parse_selector(selection *s, const char *text)
{
    for (;;) {
        text += strspn(text, " ");
        const char *end = term_end(text);
        OXP_TRY(VEC_PUSH(&s->scratch, &s->terms, (term){0}));
        OXP_TRY(parse_term(s, &s->terms.items[s->terms.count - 1], text, end));
        if (!*end)
            return OXP_OK;
        text = end + 1;
    }
}

/* A failed allocation stays on record, for the caller's check. */
static void start_subject(selection *s, str text)
{
    if (!s->subject.failed)
        buffer_clear(&s->subject);
    buffer_add(&s->subject, text.data, text.size);
}

static bool subject_matches(selection *s, const term *t)
{
    const char *subject = buffer_text(&s->subject);
    if (!t->pattern)
        return str_is(buffer_str(&s->subject), t->text) || !fnmatch(t->text, subject, 0);
    int found = pcre2_match(t->pattern, (PCRE2_SPTR)subject, buffer_str(&s->subject).size, 0, 0,
                            s->match, NULL);
    if (found < PCRE2_ERROR_NOMATCH)
        s->trouble = found;
    return found >= 0;
}

static bool text_matches(selection *s, const term *t, str text)
{
    start_subject(s, text);
    return subject_matches(s, t);
}

static bool any_name_matches(selection *s, const term *t, const value_list *values)
{
    for (size_t i = 0; i < values->count; i++)
        if (values->items[i] && text_matches(s, t, values->items[i]->name))
            return true;
    return false;
}

static bool op_matches(selection *s, const term *t, const oxp_node *node)
{
    if (!strstr(t->text, "::"))
        return text_matches(s, t, node->op_type);
    start_subject(s, node->domain.size ? node->domain : str_of("ai.onnx"));
    buffer_printf(&s->subject, "::%.*s", STR_ARG(node->op_type));
    return subject_matches(s, t);
}

/* By value where the text can be read as the attribute's type, so that 1e-5 finds 0.00001. */
static bool attr_matches(selection *s, const term *t, const oxp_node *node)
{
    const oxp_attr *attr = node_attr(node, t->attr_name);
    if (!attr)
        return false;
    if (!t->pattern) {
        arena scratch = {0};
        oxp_attr wanted;
        oxp_status status = attr_from_text(&wanted, &scratch, attr->type, t->text);
        bool equal = !status && attr_equal(attr, &wanted);
        oxp_error_free(status);
        arena_free(&scratch);
        /* As a glob, "[1,3]" would be a set of characters. */
        if (equal || !strpbrk(t->text, "*?"))
            return equal;
    }
    start_subject(s, (str){0});
    attr_format(&s->subject, attr);
    return subject_matches(s, t);
}

static bool type_matches(selection *s, const term *t, const value_type *type)
{
    if (t->key == KEY_DTYPE)
        return text_matches(s, t, str_of(dtype_name(type->dtype)));
    if (!t->pattern)
        return shape_matches(t->text, type);
    start_subject(s, (str){0});
    shape_subject(&s->subject, type);
    return subject_matches(s, t);
}

/* A declaration adds its symbols to what a run showed, unless the run contradicts it. */
static bool is_contradicted(const value_type *declared, const value_type *seen)
{
    bool same = declared->dtype == seen->dtype && declared->rank == seen->rank;
    for (int i = 0; same && i < seen->rank; i++)
        same = declared->dims[i].size < 0 || declared->dims[i].size == seen->dims[i].size;
    return !same;
}

/* Results of which nothing is known count as failing, whether the term is negated or not. */
static bool results_match(selection *s, const term *t, const oxp_node *node)
{
    bool known = false;
    for (size_t i = 0; i < node->outputs.count; i++) {
        const oxp_value *value = node->outputs.items[i];
        if (!value)
            continue;
        const value_type *seen =
            s->options.seen ? s->options.seen(s->options.context, value) : NULL;
        const value_type *types[] = {
            seen, seen && is_contradicted(&value->type, seen) ? NULL : &value->type};
        for (size_t k = 0; k < COUNT_OF(types); k++) {
            const value_type *type = types[k];
            if (!type || type->kind != KIND_TENSOR ||
                (t->key == KEY_SHAPE ? type->rank < 0 : !type->dtype))
                continue;
            if (type_matches(s, t, type))
                return true;
            known = true;
        }
    }
    return !known && t->negated;
}

static bool term_holds(selection *s, const term *t, const oxp_node *node)
{
    switch (t->key) {
    case KEY_OP:
        return op_matches(s, t, node);
    case KEY_DOMAIN:
        return text_matches(s, t, node->domain) ||
               (!node->domain.size && text_matches(s, t, str_of("ai.onnx")));
    case KEY_NAME:
        return text_matches(s, t, node->name) || (!t->pattern && str_is(node->label, t->text));
    case KEY_INDEX:
        return node->graph == node->graph->model->graph && t->index >= 0 &&
               node->index == (size_t)t->index;
    case KEY_INPUT:
        return any_name_matches(s, t, &node->inputs);
    case KEY_OUTPUT:
        return any_name_matches(s, t, &node->outputs);
    case KEY_SHAPE:
    case KEY_DTYPE:
        return results_match(s, t, node);
    default:
        return attr_matches(s, t, node);
    }
}

static bool lies_in_call(const oxp_node *node)
{
    const oxp_graph *graph = node->graph;
    while (graph->function && graph->parent && graph->parent->body != graph)
        graph = graph->parent->graph;
    return graph->function && graph->parent;
}

static oxp_status visit(void *context, oxp_node *node)
{
    selection *s = context;
    if (s->options.definitions && lies_in_call(node))
        return OXP_OK;
    bool holds = true;
    for (size_t i = 0; holds && i < s->terms.count; i++)
        holds = term_holds(s, &s->terms.items[i], node) != s->terms.items[i].negated;
    OXP_TRY(buffer_status(&s->subject));
    if (s->trouble)
        return pattern_error("the selector's regular expression gives no answer", s->trouble);
    return holds ? VEC_PUSH(s->memory, s->nodes, node) : OXP_OK;
}

static void selection_free(selection *s)
{
    for (size_t i = 0; i < s->terms.count; i++)
        pcre2_code_free(s->terms.items[i].pattern);
    pcre2_match_data_free(s->match);
    buffer_free(&s->subject);
    arena_free(&s->scratch);
}

oxp_status select_nodes(node_list *out, arena *memory, const oxp_model *model, const char *selector,
                        select_options options)
{
    selection s = {.options = options, .nodes = out, .memory = memory};
    oxp_status status = error_context(parse_selector(&s, selector), "selector \"%s\"", selector);
    if (!status)
        status = graph_walk(model->graph, visit, &s);
    for (size_t i = 0; !status && options.definitions && i < model->functions.count; i++)
        status = graph_walk(model->functions.items[i].graph, visit, &s);
    selection_free(&s);
    return status;
}

bool selector_asks_types(const char *selector)
{
    for (const char *at = selector; *at; at += *at == ',') {
        at += strspn(at, " ");
        if (key_at(at) == KEY_SHAPE || key_at(at) == KEY_DTYPE)
            return true;
        at = term_end(at);
    }
    return false;
}

typedef struct hint {
    const term *term;
    str nearest;
    size_t distance;
} hint;

static void consider(hint *h, str candidate)
{
    size_t distance = str_distance(str_of(h->term->text), candidate);
    if (candidate.size && (!h->nearest.size || distance < h->distance))
        *h = (hint){h->term, candidate, distance};
}

static oxp_status consider_node(void *context, oxp_node *node)
{
    hint *h = context;
    term_key key = h->term->key;
    if (key == KEY_OP || key == KEY_NAME)
        consider(h, key == KEY_OP ? node->op_type : node->name);
    const value_list *values = key == KEY_INPUT ? &node->inputs : &node->outputs;
    for (size_t i = 0; (key == KEY_INPUT || key == KEY_OUTPUT) && i < values->count; i++)
        if (values->items[i])
            consider(h, values->items[i]->name);
    return OXP_OK;
}

oxp_status select_nothing_error(const oxp_model *model, const char *selector)
{
    selection s = {0};
    hint h = {0};
    oxp_status status = parse_selector(&s, selector);
    for (size_t i = 0; !status && !h.distance && i < s.terms.count; i++) {
        h = (hint){&s.terms.items[i]};
        if (!h.term->pattern && !h.term->negated && !strpbrk(h.term->text, "*?"))
            status = graph_walk(model->graph, consider_node, &h);
    }
    if (!status && h.distance)
        status = error_new(OXP_E_ARGUMENT, "%s: no node matches \"%s\"; the nearest %s is \"%.*s\"",
                           model->path, selector, key_names[h.term->key], STR_ARG(h.nearest));
    else if (!status)
        status = error_new(OXP_E_ARGUMENT, "%s: no node matches \"%s\"", model->path, selector);
    selection_free(&s);
    return status;
}
