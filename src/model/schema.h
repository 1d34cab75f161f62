/* The operator table: what the standard says of each operator at each opset. */
#ifndef OXP_MODEL_SCHEMA_H
#define OXP_MODEL_SCHEMA_H

#include "model/model.h"

#define ARITY_MANY 0xFFFF

/* Each mask has the bit 1 << dtype for the element types that are allowed. */
typedef struct type_set {
    uint32_t tensors, sequences, optional_tensors, optional_sequences;
    bool maps; /* and sequences of them */
} type_set;

enum {
    PARAMETER_SINGLE,
    PARAMETER_OPTIONAL,
    PARAMETER_VARIADIC,
};

typedef struct op_parameter {
    char name[32];
    uint8_t option;
    uint8_t variable; /* parameters that share one other than 0 have the same type */
    uint16_t types;
} op_parameter;

enum {
    RULE_OPTIONAL,
    RULE_REQUIRED,
    RULE_DEFAULTED,
};

typedef struct attr_rule {
    char name[40];
    uint8_t type; /* an attr_type */
    uint8_t presence;
    char fallback[32]; /* the items of a list are separated by spaces */
} attr_rule;

typedef struct op_row {
    char op_type[32];
    uint8_t domain, since, deprecated;
    uint8_t input_count, output_count, attr_count;
    uint16_t min_inputs, max_inputs, min_outputs, max_outputs;
    uint16_t first_parameter, first_attr;
} op_row;

struct op_schema {
    const op_row *row;
    const op_parameter *inputs, *outputs;
    const attr_rule *attrs;
    oxp_attr *defaults; /* lines up with `attrs`; ATTR_UNDEFINED where there is none */
};

/* The newest opset of `domain` in the table; 0 for a domain that it lacks. */
int schema_latest_opset(str domain);
/* The version in force at `opset`, or NULL. */
const op_row *schema_row(str domain, str op_type, int opset);
/* The operator's oldest version, or NULL. */
const op_row *schema_first_row(str domain, str op_type);
/* Without its defaults. */
op_schema schema_of_row(const op_row *row);
/* Sets the node's opset and schema from its domain, type and attributes. */
OXP_CHECKED oxp_status schema_bind(oxp_node *node);

/* The formal parameter that a slot stands for, or NULL past the end. */
const op_parameter *schema_input(const op_schema *schema, size_t slot);
const op_parameter *schema_output(const op_schema *schema, size_t slot);
const type_set *parameter_types(const op_parameter *parameter);
const attr_rule *schema_attr(const op_schema *schema, str name); /* or NULL */

/* For "did you mean": NULL when there is nothing to choose from. */
const char *schema_nearest_attr(const op_schema *schema, str name);
const char *schema_nearest_operator(str domain, str op_type, int opset);

#endif
