/* What kind of operator a node is. Its domain counts, and a call of a local function is no
 * operator, whatever the function is called. */
#ifndef OXP_MODEL_TRAITS_H
#define OXP_MODEL_TRAITS_H

#include "model/model.h"

/* Whether its operator is in the space-separated list. "ms:" before a type stands for the domain
 * com.microsoft, "nchwc:" for com.microsoft.nchwc, and "ml:" for ai.onnx.ml. Accepts a NULL node,
 * as all functions here do. */
bool node_among(const oxp_node *node, const char *operators);

typedef enum op_trait {
    TRAIT_PRODUCT,         /* a convolution or a matrix product of floats */
    TRAIT_QUANTISES,       /* QuantizeLinear */
    TRAIT_DEQUANTISES,     /* DequantizeLinear */
    TRAIT_QLINEAR,         /* each integer operand is followed by its scale and zero point */
    TRAIT_INTEGER_PRODUCT, /* gives int32 sums, and leaves the scales to later nodes */
    TRAIT_READS_SHAPE,     /* never looks at the elements */
    TRAIT_MOVES,           /* each element of a result is one of the first input's */
    TRAIT_COMMUTES,        /* its two inputs may change places */
    TRAIT_SCATTERS,
    TRAIT_TRANSCENDENTAL, /* computed from exp, log or their kin, which chips approximate */
    TRAIT_COUNT
} op_trait;

bool node_has_trait(const oxp_node *node, op_trait trait);

/* How many of its first inputs are multiplied with one another; 0 for what is no product. */
size_t product_factors(const oxp_node *node);

/* Whether it has a subgraph or a function's body. */
bool node_has_body(const oxp_node *node);
/* Its subgraph number `at`, counting a function's body; NULL past the end. */
const oxp_graph *node_body_at(const oxp_node *node, size_t at);
/* Whether it draws random numbers, itself or in a body. */
bool node_is_random(const oxp_node *node);
/* Whether the smallest change of an input can move its result by a whole step. */
bool node_is_discontinuous(const oxp_node *node);
/* Whether it hands on its first input's elements in their order. */
bool node_only_views(const oxp_node *node);

#endif
