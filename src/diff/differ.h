/* The parts of a diff. Only src/diff includes this.
 *
 * The pairing is a guess, and nothing here trusts it: partners are compared field by field, and
 * whatever has no partner is an entry. A bad guess makes a longer list, never an empty one.
 * A failed allocation sticks in `failed`, so that it is checked once, at the end. */
#ifndef OXP_DIFF_DIFFER_H
#define OXP_DIFF_DIFFER_H

#include "align/content.h"
#include "diff/diff.h"
#include "diff/message.h"

#define BOTH(pair, member)                             \
    {                                                  \
        (pair)[SIDE_A]->member, (pair)[SIDE_B]->member \
    }

/* How alike two paired nodes are, each from 0 to 1. */
typedef struct likeness {
    float own;    /* operator, attributes and weights */
    float wiring; /* the share of its inputs that come from where they did */
} likeness;

/* The messages in which graphs list a value: the last of each kind. */
typedef struct listing {
    str sources[ENTRY_KINDS];
} listing;

typedef struct differ {
    model_diff *out;
    arena *memory;
    alignment pairs;
    digester digesters[SIDES];
    size_t graph;                      /* the position in pairs.graphs of the pair being compared */
    weight_comparison **weights;       /* by id of a value of A, where they were compared */
    listing *listings[SIDES];          /* by value id */
    diff_change **node_changes[SIDES]; /* by node id */
    size_t *copied_reads[SIDES];       /* by value id: reads of an equal tensor on the other side */
    size_t *visits[SIDES], visit;      /* by node id: the last search that came by */
    likeness *likenesses;              /* by id of a node of A */
    diff_change descriptions, declarations, order; /* each gathers one kind from all graphs */
    VEC(const oxp_node *) redefined; /* a node of A for each operator whose version changed */
    buffer text;
    bool failed;
} differ;

/* entries.c */
#define PUSH(d, vec, ...) absorb((d), VEC_PUSH((d)->memory, (vec), __VA_ARGS__))
void absorb(differ *d, oxp_status lack_of_memory);
/* Moves d->text to the arena. */
str take_text(differ *d);
PRINTF_LIKE(2, 3) str keep(differ *d, const char *format, ...);
diff_value show_text(str text);
diff_value show_int(int64_t number);
void add_field(differ *d, diff_change *change, str name, field_role role, diff_value a,
               diff_value b);
/* The same for an entry that gathers; `owner` and `name` make the field's name. */
void gather_field(differ *d, diff_change *change, str owner, str name, diff_value a, diff_value b);
/* Lists a copy, as part of the present pair of graphs. NULL when memory ran out. */
diff_change *add_change(differ *d, const diff_change *change);
/* Lists `change` as changed if it has fields, else as renamed if `names` has. Says which. */
bool add_if_changed(differ *d, diff_change *change, const field_list *names);
/* Adds to `names` if they differ, or to `change` if one of them clashes with another. */
void compare_names(differ *d, diff_change *change, field_list *names, str field,
                   const oxp_value *const values[SIDES]);
void join_changes(diff_change *a, diff_change *b); /* either may be NULL */
diff_change *hunk_leader(diff_change *change);
void add_unchecked(differ *d, str name, const char *why);
void count_pair(tally *row, bool has_a, bool has_b, bool same);

typedef struct keyed_item {
    str key;
    const void *item;
} keyed_item;
typedef VEC(keyed_item) keyed_list;
typedef struct item_match {
    const void *of[SIDES]; /* one may be NULL */
    bool repeated;         /* its key came before */
} item_match;
typedef VEC(item_match) match_list;
/* Matches the items that share a key, in their order: those of A, then what only B has. */
match_list match_keyed(differ *d, const keyed_list lists[SIDES]);

/* describe.c */
str describe_operator(differ *d, const oxp_node *node);
str describe_function(differ *d, const oxp_function *function);
str describe_node(differ *d, int side, const oxp_node *node);
str describe_stored(differ *d, const oxp_value *value); /* its type, and its values if few */
str describe_declared(differ *d, str info);             /* the type in a ValueInfoProto */

/* rest.c: the fields of two messages other than those whose bits are in `handled`. */
field_list differing_fields(differ *d, message_kind kind, const str messages[SIDES],
                            uint32_t handled, tally *row);
/* Descriptions are gathered under `owner`; any other field goes to `change`. */
void compare_rest(differ *d, diff_change *change, str owner, message_kind kind,
                  const str messages[SIDES], uint32_t handled);
void compare_tensor_rest(differ *d, diff_change *change, str owner, const str messages[SIDES],
                         const bool sparse[SIDES]);
/* Of two ValueInfoProtos. False if the types are equal. */
bool declared_types_differ(differ *d, diff_value out[SIDES], const str infos[SIDES]);

/* attributes.c. Whether they are equal. */
bool compare_attributes(differ *d, diff_change *change, const oxp_node *const nodes[SIDES]);
uint32_t attr_handled_fields(const oxp_attr *attr);

/* wiring.c */
typedef enum wiring_verdict {
    WIRING_SAME,
    WIRING_COPY,    /* other stored tensors, which are equal */
    WIRING_DETOUR,  /* through nodes that came or went, which have the entries */
    WIRING_WEIGHTS, /* other stored tensors */
    WIRING_OTHER,
} wiring_verdict;
/* Of what two partners read. `reader` is the one in B, or NULL for an output. */
wiring_verdict compare_wiring(differ *d, const oxp_value *const values[SIDES],
                              const oxp_node *reader);
/* Adds the field that the verdict calls for, if any. */
void add_wiring(differ *d, diff_change *change, str field, wiring_verdict verdict,
                const oxp_value *const values[SIDES]);

/* nodes.c. Those without a partner come first, in all graphs: other entries refer to them. */
void list_unpaired_nodes(differ *d, graph_pair graphs);
void compare_nodes(differ *d, graph_pair graphs);
#define NODE_HANDLED                                                                \
    (FIELD_BIT(NODE_INPUT) | FIELD_BIT(NODE_OUTPUT) | FIELD_BIT(NODE_NAME) |        \
     FIELD_BIT(NODE_OP_TYPE) | FIELD_BIT(NODE_ATTRIBUTE) | FIELD_BIT(NODE_DOMAIN) | \
     FIELD_BIT(NODE_OVERLOAD))
#define INFO_HANDLED (FIELD_BIT(INFO_NAME) | FIELD_BIT(INFO_TYPE))

/* stored.c */
OXP_CHECKED oxp_status measure_weights(differ *d);
/* Whether two stored values are the same, as far as the options ask. */
bool stored_agree(differ *d, const oxp_value *const values[SIDES]);
void compare_stored(differ *d, graph_pair graphs);

/* interface.c */
void compare_interface(differ *d, graph_pair graphs);
void compare_declarations(differ *d, graph_pair graphs);

/* metadata.c */
void compare_order(differ *d, graph_pair graphs);
void compare_graph_fields(differ *d, graph_pair graphs);
void compare_model_fields(differ *d);

/* similarity.c: that, and the summary's totals of nodes and initializers. */
void measure_similarity(differ *d);

/* groups.c: sorts the entries and folds them. */
void fold_changes(differ *d);

#endif
