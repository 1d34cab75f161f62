/* What a node or a weight holds, apart from how the file spells it. */
#ifndef OXP_ALIGN_CONTENT_H
#define OXP_ALIGN_CONTENT_H

#include "model/model.h"
#include <math.h>

/* A Constant node that is nothing but its tensor. */
bool node_is_stored(const oxp_node *node);
/* An initializer, readable or not, or the result of such a node. */
bool value_is_stored(const oxp_value *value);
/* Going through a graph's stored values: candidate `i` is one of them, or NULL. */
size_t stored_candidates(const oxp_graph *graph);
const oxp_value *stored_candidate(const oxp_graph *graph, size_t i);
/* The same, but with the defaults of a subgraph's inputs. */
const oxp_value *tensor_holder(const oxp_graph *graph, size_t i);
/* It hands its first input on, at most in another type: Identity, Cast and the quantisers. */
bool node_only_carries(const oxp_node *node);
/* The stored value that this is, or that a few such nodes make it from; else NULL. */
const oxp_value *stored_behind(const oxp_value *value);
/* Whether its two inputs may change places. */
bool node_commutes(const oxp_node *node);
/* Stored numbers that steer an operator as an attribute would: shapes, axes, Resize's scales. */
bool value_is_setting(const oxp_value *value);

static inline bool reals_identical(double a, double b)
{
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

/* Same type, shape and values. Unlike tensor_equal it tells -0 from 0, as a division does. */
bool tensors_identical(const oxp_tensor *a, const oxp_tensor *b);
/* Of a sample of the values, and mostly unchanged by a cast to float16. */
uint64_t tensor_fingerprint(const oxp_tensor *t);

/* The attribute as the node spells it, or NULL. Position `hint` is tried first. */
const oxp_attr *spelled_attr(const oxp_node *node, str name, size_t hint);
/* The operator table's default, or NULL. */
const oxp_attr *default_attr(const oxp_node *node, str name);
/* Whether leaving `attr` out of the node would mean the same. `callee` may be NULL. */
bool attr_is_default(const oxp_node *node, const oxp_function *callee, const oxp_attr *attr);
bool attr_holds_tensors(const oxp_attr *attr);
/* Exact, but graphs are only counted. */
bool attrs_identical(const oxp_attr *a, const oxp_attr *b);
uint64_t attr_fingerprint(const oxp_attr *attr);

static inline uint64_t hash_mix(uint64_t seed, uint64_t value)
{
    uint64_t h = (seed ^ (seed >> 29)) * 0xBF58476D1CE4E5B9U + value + 0x9E3779B97F4A7C15U;
    h = (h ^ (h >> 32)) * 0x94D049BB133111EBU;
    return h ^ (h >> 31);
}

#endif
