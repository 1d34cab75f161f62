/* Identifiers are numbers of our own, and a model's names appear only as escaped text in labels. */
#include "report/diagram.h"

#include "report/text.h"
#include <string.h>

enum {
    LONGEST_TEXT = 56,
    KINDS_COUNTED = 64,
    KINDS_SHOWN = 3,
};

#define GREY "#59636e"

/* Bytes that XML or Graphviz would read as more than text. */
static void add_markup_safe(buffer *out, str text)
{
    for (size_t i = 0; i < text.size; i++) {
        unsigned char c = (unsigned char)text.data[i];
        if (c == 0xef && i + 2 < text.size && (unsigned char)text.data[i + 1] == 0xbf &&
            (unsigned char)text.data[i + 2] >= 0xbe) {
            buffer_putc(out, '?'); /* U+FFFE and U+FFFF, which XML forbids */
            i += 2;
        } else if (c == '\\') {
            buffer_puts(out, "\\\\");
        } else if (c == '&' || c == '<' || c == '>' || c == '"') {
            buffer_printf(out, "&#%d;", c);
        } else {
            buffer_putc(out, (char)c);
        }
    }
}

/* A long text loses its middle. An empty one would be a syntax error. */
static void add_text(buffer *out, str raw)
{
    buffer printable = {0};
    buffer_add_printable(&printable, raw.size ? raw : str_of(" "));
    str text = buffer_str(&printable);
    if (text.size > LONGEST_TEXT) {
        size_t head = LONGEST_TEXT / 4, tail = text.size - (LONGEST_TEXT - head - 3);
        while (((unsigned char)text.data[head] & 0xc0) == 0x80)
            head--;
        while (tail < text.size && ((unsigned char)text.data[tail] & 0xc0) == 0x80)
            tail++;
        add_markup_safe(out, (str){text.data, head});
        buffer_puts(out, "\xe2\x80\xa6");
        text = (str){text.data + tail, text.size - tail};
    }
    add_markup_safe(out, text);
    out->failed |= printable.failed;
    buffer_free(&printable);
}

static void open_label(buffer *out, str title)
{
    buffer_puts(out, "label=<<table border=\"0\" cellspacing=\"0\" cellpadding=\"1\"><tr><td><b>");
    add_text(out, title);
    buffer_puts(out, "</b></td></tr>");
}

static void add_line(buffer *out, str text, const char *colour)
{
    if (!text.size)
        return;
    buffer_printf(out, "<tr><td><font point-size=\"9\" color=\"%s\">", colour);
    add_text(out, text);
    buffer_puts(out, "</font></td></tr>");
}

/* Adds the lines of `text`, frees it, and ends the statement. */
static void close_label(buffer *out, buffer *text)
{
    for (const char *line = buffer_text(text), *end; *line; line = end + (*end != '\0')) {
        end = strchrnul(line, '\n');
        add_line(out, (str){line, (size_t)(end - line)}, "#1f2328");
    }
    buffer_puts(out, "</table>>];\n");
    out->failed |= text->failed;
    buffer_free(text);
}

static const char *fill_of(const oxp_node *node)
{
    static const struct {
        const char *colour, *ops[14];
    } families[] = {
        {"#d6e8fa", {"Conv", "MatMul", "Gemm", "Einsum", "Attention", "LSTM", "GRU", "RNN"}},
        {"#d5f0e5", {"Norm", "Pool", "Reduce", "Softmax"}},
        {"#eceef1",
         {"Shape", "shape", "queeze", "Transpose", "Concat", "Split", "Slice", "Gather", "Flatten",
          "Expand", "Cast", "Identity", "Pad"}},
    };
    str op = node->op_type;
    for (size_t i = 0; op.size && i < COUNT_OF(families); i++)
        for (const char *const *part = families[i].ops; *part; part++)
            if (op.size && memmem(op.data, op.size, *part, strlen(*part)))
                return families[i].colour;
    return "#fdf3d7";
}

static void write_node(buffer *out, const diagram *d, const oxp_node *node)
{
    buffer_printf(out, "  %c%zu [fillcolor=\"%s\", %s", BOX_NODE, node->id, fill_of(node),
                  pointer_get(&d->marked.has, node) ? "color=\"#c2410c\", penwidth=3, " : "");
    open_label(out, node->op_type);
    add_line(out, node_label(node), GREY);
    buffer caption = {0};
    drawing_caption(&caption, node);
    close_label(out, &caption);
}

typedef struct op_tally {
    struct {
        str op;
        size_t count;
    } kinds[KINDS_COUNTED];
    size_t count;
} op_tally;

static void tally_ops(op_tally *tally, const scope *s)
{
    for (size_t i = 0; i < s->own.count; i++) {
        size_t at = 0;
        while (at < tally->count && !str_equal(tally->kinds[at].op, s->own.items[i]->op_type))
            at++;
        if (at == KINDS_COUNTED)
            continue;
        tally->count = MAX(tally->count, at + 1);
        tally->kinds[at].op = s->own.items[i]->op_type;
        tally->kinds[at].count++;
    }
    for (size_t i = 0; i < s->children.count; i++)
        tally_ops(tally, s->children.items[i]);
}

static void write_folded(buffer *out, const scope *s)
{
    buffer_printf(out, "  %c%zu [shape=box3d, style=filled, fillcolor=\"#e9e3f7\", ", BOX_SCOPE,
                  s->number);
    open_label(out, s->path);
    add_line(out, s->kind, GREY);
    op_tally tally = {0};
    tally_ops(&tally, s);
    buffer text = {0};
    buffer_puts(&text, text_plural((int64_t)s->node_count, "node").text);
    for (size_t shown = 0; shown < MIN(tally.count, (size_t)KINDS_SHOWN); shown++) {
        size_t most = 0;
        for (size_t i = 1; i < tally.count; i++)
            most = tally.kinds[i].count > tally.kinds[most].count ? i : most;
        buffer_printf(&text, "%s%zu ", shown ? ", " : ": ", tally.kinds[most].count);
        buffer_add_printable(&text, tally.kinds[most].op);
        tally.kinds[most].count = 0;
    }
    buffer_puts(&text, tally.count > KINDS_SHOWN ? ", \xe2\x80\xa6" : "");
    close_label(out, &text);
}

/* A frame around one box, or around all of them, tells nothing. */
static bool gets_frame(const diagram *d, const scope *s)
{
    return s->node_count > 2 && s->own.count + s->children.count > 1 &&
           s->node_count < d->drawn.nodes.count;
}

/* Scopes nest no deeper than SCOPE_MOST_DEPTH. */
static void write_scope(buffer *out, const diagram *d, const scope *s)
{
    if (!s->open) {
        write_folded(out, s);
        return;
    }
    bool framed = gets_frame(d, s);
    if (framed) {
        buffer_printf(out, "  subgraph cluster%zu {\n  label=<", s->number);
        add_text(out, s->path);
        buffer_puts(out, ">;\n");
    }
    for (size_t i = 0; i < s->own.count; i++)
        write_node(out, d, s->own.items[i]);
    for (size_t i = 0; i < s->children.count; i++)
        write_scope(out, d, s->children.items[i]);
    if (framed)
        buffer_puts(out, "  }\n");
}

static void add_type(buffer *text, const diagram *d, const oxp_value *value)
{
    const value_type *measured = d->measured ? d->measured[value->id] : NULL;
    drawing_type(text, measured ? measured : &value->type);
}

static void write_end(buffer *out, const diagram_end *end)
{
    const oxp_value *value = end->value;
    bool interface = end->box.kind == BOX_SOURCE ? value->is_input : value->is_output;
    buffer_printf(out, "  %c%zu [%s, ", end->box.kind, end->box.number,
                  interface ? "fillcolor=white, color=\"#1f2328\", penwidth=1.5"
                            : "style=\"rounded,dashed\", fontcolor=\"" GREY "\"");
    open_label(out, value->name);
    close_label(out, &(buffer){0});
}

static void write_edge(buffer *out, const diagram *d, const diagram_edge *edge)
{
    buffer type = {0};
    add_type(&type, d, edge->value);
    buffer_printf(out, "  %c%zu -> %c%zu", edge->from.kind, edge->from.number, edge->to.kind,
                  edge->to.number);
    if (type.size) {
        buffer_puts(out, " [label=<  ");
        add_text(out, buffer_str(&type));
        buffer_puts(out, ">]");
    }
    buffer_puts(out, ";\n");
    out->failed |= type.failed;
    buffer_free(&type);
}

void diagram_write_dot(buffer *out, const diagram *d)
{
    buffer_puts(out, "digraph model {\n"
                     "  graph [fontname=Helvetica, fontsize=10, fontcolor=\"" GREY "\", "
                     "labeljust=l, style=rounded, pencolor=\"#b9aedb\", ranksep=0.22, "
                     "nodesep=0.3, pad=0.2];\n"
                     "  node [fontname=Helvetica, fontsize=11, shape=box, "
                     "style=\"rounded,filled\", color=\"#8c959f\", height=0.3, "
                     "margin=\"0.12,0.04\"];\n"
                     "  edge [fontname=Helvetica, fontsize=9, color=\"#6e7781\", "
                     "fontcolor=\"#0b5cad\", arrowsize=0.6];\n");
    if (d->layout_size > LARGEST_FINE_LAYOUT)
        buffer_puts(out, "  graph [splines=line, nslimit=0.1, mclimit=0.1];\n");
    for (size_t i = 0; i < d->ends.count; i++)
        write_end(out, &d->ends.items[i]);
    write_scope(out, d, d->scopes.all.items[0]);
    for (size_t i = 0; i < d->edges.count; i++)
        write_edge(out, d, &d->edges.items[i]);
    buffer_puts(out, "}\n");
}
