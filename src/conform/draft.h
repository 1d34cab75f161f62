/* A model of one node in the making. A recipe writes it, and asks for a choice wherever it could be
 * made more awkward. So a case is no more than the choices that differ from the plain ones: it is
 * shrunk by dropping them, and those that remain tell what matters.
 *
 * A menu is a name and its options, with spaces between: "mode nearest linear cubic". The first
 * option is the plain one. An error sticks in the draft, so a recipe checks nothing. */
#ifndef OXP_CONFORM_DRAFT_H
#define OXP_CONFORM_DRAFT_H

#include "base/random.h"
#include "model/schema.h"

enum {
    MOST_CASE_INPUTS = 10,
    MOST_CASE_RANK = 6,
    /* Converters for boards seldom take less, and older operators differ in their inputs. */
    OLDEST_CASE_OPSET = 11,
};

typedef struct choice {
    const char *name, *option;
    const char *shown; /* the option as the node spells it */
    bool is_plain, is_attribute;
    const char *others; /* the menu's options after the plain one */
} choice;

typedef VEC(choice) choice_list;

typedef struct case_shape {
    int rank;
    int64_t dims[MOST_CASE_RANK];
} case_shape;

/* What is the same for all cases of an operator. */
typedef struct case_source {
    const char *op_type;
    const struct recipe *recipe;
    uint64_t seed;
    int plain_opset, newest_opset;
    dtype grid; /* floats are drawn from those of this type, so that a coarse runtime keeps them */
    /* With a name: the option that stands in for that menu's plain one, which the runtime fails. */
    choice plain;
    bool only_attributes; /* the dice leave types, shapes and values plain */
} case_source;

typedef struct draft {
    const case_source *source;
    const choice_list *wishes; /* options to take where a menu has them */
    rng *dice;                 /* or, in their place, to draw with */
    choice_list choices;       /* all that were made */
    int opset;
    op_schema schema;
    VEC(oxp_attr) attrs;
    struct {
        oxp_tensor *tensor; /* NULL where omitted */
        bool is_constant;
    } inputs[MOST_CASE_INPUTS];
    size_t input_count, output_count;
    const char *spread; /* see choose_values */
    bool ruled_out;     /* the specification forbids these choices together, or gives no result */
    oxp_status error;
    arena memory;
} draft;

/* With neither wishes nor dice it is the plain case. Free it after a failure too. */
OXP_CHECKED oxp_status draft_write(draft *out, const case_source *source, const choice_list *wishes,
                                   rng *dice);
void draft_free(draft *d);
/* The ModelProto. `outputs` gives their types, or is NULL. */
OXP_CHECKED oxp_status draft_encode(buffer *out, const draft *d, oxp_tensor *const *outputs);
/* As ONNX's text format would: Relu<...>(float32[2,3] X), with the values of short constants. */
void draft_describe(buffer *out, const draft *d);

/* For recipes */

bool draft_is(const draft *d, const char *op_types);
void draft_keep(draft *d, oxp_status error);
PRINTF_LIKE(2, 3) const char *draft_printf(draft *d, const char *format, ...);

/* "" for the option "-". */
const char *choose(draft *d, const char *menu);
bool choose_is(draft *d, const char *menu, const char *option);
int64_t choose_int(draft *d, const char *menu);
bool choose_whether(draft *d, const char *name);
case_shape choose_shape(draft *d, const char *menu);
/* Among those of `types` that the operator table allows for its first input. */
dtype choose_type(draft *d, const char *types);
/* The spread of the data from here on: ordinary, or among "large wide tiny ties offset infinite".
 */
void choose_values(draft *d, const char *others);

/* Whether this version of the operator has an attribute or an input of that name. */
bool takes(const draft *d, const char *name);
/* Sets the attribute, or else the input to a constant list of int64. Does nothing for "". */
void set(draft *d, const char *name, const char *text);
/* Chooses among leaving it out and the menu's options, and sets it, if the operator takes it. */
const char *vary(draft *d, const char *menu);
/* The input of that name as a constant: a list, or one number without an axis. */
void set_list(draft *d, const char *name, dtype type, const char *text);
void set_scalar(draft *d, const char *name, dtype type, const char *text);

/* "2,3,4", or "scalar". It serves for any short list of integers. */
case_shape shape_of(const char *text);
const char *list_text(draft *d, case_shape list);
#define SHAPE(...) ((case_shape){(int)COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

/* values.c. Each adds the next input, and gives it for changing; NULL after an error. */

typedef enum value_domain {
    VALUES_ANY,
    VALUES_POSITIVE,
    VALUES_NONZERO,
    VALUES_WITHIN_ONE,
    VALUES_ABOVE_ONE,
    VALUES_FACTOR, /* from 1 to 3 in size, whatever the spread: no product or difference overflows
                    */
} value_domain;

oxp_tensor *add_data(draft *d, dtype type, case_shape shape, value_domain domain);
/* A constant of ordinary spread. */
oxp_tensor *add_weight(draft *d, dtype type, case_shape shape, value_domain domain);
/* Uniform, ends included. */
oxp_tensor *add_between(draft *d, dtype type, case_shape shape, double low, double high);
void make_last_constant(draft *d, bool is_constant);
void omit_input(draft *d);

#endif
