/* The field numbers of onnx.proto. */
#ifndef OXP_MODEL_FIELDS_H
#define OXP_MODEL_FIELDS_H

#include "base/wire.h"

enum {
    MODEL_IR_VERSION = 1,
    MODEL_PRODUCER_NAME = 2,
    MODEL_PRODUCER_VERSION = 3,
    MODEL_GRAPH = 7,
    MODEL_OPSET_IMPORT = 8,
    MODEL_TRAINING_INFO = 20,
    MODEL_FUNCTIONS = 25,

    OPSET_DOMAIN = 1,
    OPSET_VERSION = 2,

    GRAPH_NODE = 1,
    GRAPH_NAME = 2,
    GRAPH_INITIALIZER = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_VALUE_INFO = 13,
    GRAPH_QUANTIZATION_ANNOTATION = 14,
    GRAPH_SPARSE_INITIALIZER = 15,

    FUNCTION_NAME = 1,
    FUNCTION_INPUT = 4,
    FUNCTION_OUTPUT = 5,
    FUNCTION_ATTRIBUTE = 6,
    FUNCTION_NODE = 7,
    FUNCTION_OPSET_IMPORT = 9,
    FUNCTION_DOMAIN = 10,
    FUNCTION_ATTRIBUTE_PROTO = 11,
    FUNCTION_VALUE_INFO = 12,
    FUNCTION_OVERLOAD = 13,

    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_OP_TYPE = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7,
    NODE_OVERLOAD = 8,

    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_TYPE = 20,
    ATTRIBUTE_REFERENCE = 21,

    INFO_NAME = 1,
    INFO_TYPE = 2,

    TYPE_TENSOR = 1,
    TYPE_SEQUENCE = 4,
    TYPE_MAP = 5,
    TYPE_SPARSE_TENSOR = 8,
    TYPE_OPTIONAL = 9,
    TYPE_ELEMENT = 1, /* of a tensor, sequence or optional type; a map's keys */
    TYPE_SHAPE = 2,
    TYPE_MAP_VALUES = 2,
    SHAPE_DIM = 1,
    DIM_VALUE = 1,
    DIM_PARAM = 2,

    TENSOR_NAME = 8,
    TENSOR_EXTERNAL_DATA = 13,
    TENSOR_DATA_LOCATION = 14,
    PAIR_KEY = 1,
    PAIR_VALUE = 2,

    ANNOTATION_TENSOR = 1,
    ANNOTATION_PARAMETERS = 2,

    SPARSE_VALUES = 1,
    SPARSE_INDICES = 2,
};

/* A known number with another wire type is an unknown field, as it is to protobuf. */
static inline bool field_is_bytes(const wire_field *f, uint32_t number)
{
    return f->number == number && f->type == WIRE_BYTES;
}

/* The field of an AttributeProto that holds values of this attr_type, or 0. */
uint32_t attr_value_field(int type);
/* The last length-delimited field with this number; its data is NULL when there is none. */
str message_bytes(str message, uint32_t number);
/* The last varint field with this number. */
int64_t message_int(str message, uint32_t number, int64_t fallback);
/* wire_next, skipping all but length-delimited fields with this number. */
bool message_next(wire_field *out, wire_reader *r, uint32_t number);
size_t message_count(str message, uint32_t number);
/* Whether the message's own fields are well formed. The readers above stop quietly where not. */
OXP_CHECKED oxp_status message_check(str message);
/* The empty string for the standard domain, however it is spelled. */
str domain_normal(str domain);

#endif
