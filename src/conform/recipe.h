/* How to write cases of an operator. The operator table gives its versions, types and attributes; a
 * recipe adds what the table lacks: which shapes fit, and which values are awkward. It asks only
 * for what the specification settles. */
#ifndef OXP_CONFORM_RECIPE_H
#define OXP_CONFORM_RECIPE_H

#include "conform/draft.h"

#define FLOATS "float32 float16"
#define INTEGERS "int32 int64 int8 uint8"
#define NUMBERS FLOATS " " INTEGERS
/* One of each size, for operators that only move their elements. */
#define MOVED "float32 float16 int64 uint8"

/* A table of them ends with {0}. */
typedef struct recipe {
    const char *op_types;
    void (*write)(draft *d);
    const char *menus[4]; /* of attributes that nothing else depends on, as `vary` takes them */
} recipe;

extern const recipe elementwise_recipes[], reduction_recipes[], movement_recipes[],
    window_recipes[], sampling_recipes[], layer_recipes[];

#endif
