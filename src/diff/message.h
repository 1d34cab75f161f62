/* Any message of onnx.proto, compared and shown field by field. This is how a diff sees what the
 * loader has no use for. */
#ifndef OXP_DIFF_MESSAGE_H
#define OXP_DIFF_MESSAGE_H

#include "model/fields.h"
#include "model/model.h"

typedef enum message_kind {
    MESSAGE_NONE,
    MESSAGE_MODEL,
    MESSAGE_GRAPH,
    MESSAGE_FUNCTION,
    MESSAGE_NODE,
    MESSAGE_ATTRIBUTE,
    MESSAGE_INFO,
    MESSAGE_TENSOR,
    MESSAGE_SPARSE,
    MESSAGE_TYPE,
    MESSAGE_TENSOR_TYPE,
    MESSAGE_HOLDER_TYPE,
    MESSAGE_MAP_TYPE,
    MESSAGE_SHAPE,
    MESSAGE_DIM,
    MESSAGE_OPSET,
    MESSAGE_PAIR,
    MESSAGE_ANNOTATION,
    MESSAGE_TRAINING,
    MESSAGE_KINDS
} message_kind;

enum {
    FIELD_NUMBERS = 32, /* every known field's number is below this */
    IS_REPEATED = 1,
    IS_DESCRIPTIVE = 2,
    IS_CHOICE = 4, /* of a oneof, where zero is not the same as absent */
};
#define FIELD_BIT(number) (UINT32_C(1) << (number))

typedef struct field_rule {
    const char *name;
    wire_type type;
    unsigned flags;
    message_kind holds;
} field_rule;

/* NULL for a number that the message lacks. */
const field_rule *rule_numbered(message_kind kind, uint32_t number);
/* NULL for an unknown field, which one of the wrong wire type is too. */
const field_rule *rule_of(message_kind kind, const wire_field *f);
/* Whether leaving it out would read the same: a single zero, or an empty text. */
bool field_is_default(const field_rule *rule, const wire_field *f);

typedef struct digest {
    uint64_t low, high;
} digest;

typedef struct digester {
    const oxp_model *model; /* for its external data */
    bool exact;             /* a default that is spelled out counts, as in protobuf's equality */
    bool lacked_data;       /* set when external data could not be read */
} digester;

/* Equal for two encodings of one message. Leaves out the fields whose bits are in `skipped`. */
digest message_digest(digester *d, message_kind kind, str message, uint32_t skipped);
/* `before`, extended by one field. `rule` may be NULL. */
digest field_digest(digester *d, digest before, const field_rule *rule, const wire_field *f);

static inline bool digests_equal(digest a, digest b)
{
    return a.low == b.low && a.high == b.high;
}

/* For a person, and cut short: `{type: 2, i: 3}`. */
void field_format(buffer *out, const field_rule *rule, const wire_field *f);

#endif
