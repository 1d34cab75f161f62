/* What ONNX Runtime tells only in its log: its passes, and where it placed the nodes. */
#include "base/map.h"
#include "engine/ort/link.h"
#include <string.h>

/* The log names a rule-based pass, but not the rules in it, each of which can be disabled alone. */
static const char *const rewrite_rules[] = {
    "EliminateIdentity",
    "EliminateSlice",
    "UnsqueezeElimination",
    "EliminateDropout",
    "ExpandElimination",
    "CastElimination",
    "CastChainElimination",
    "PreShapeNodeElimination",
    "NoopElimination",
    "DivMulFusion",
    "FuseReluClip",
    "GemmSumFusion",
    "GemmTransposeFusion",
    "NotWhereFusion",
    "ConvAddFusion",
    "ConvMulFusion",
    "ConvBNFusion",
    "Pad_Fusion",
    "MatMul_BatchNormalization_Fusion",
    "LabelEncoderFusion",
    "ClipQuantRewrite",
    "ReluQuantRewrite",
};

/* What lies between `before` and the next `after`; its data is NULL when `before` is not there. */
static str between(str line, const char *before, char after)
{
    const char *start = line.size ? memmem(line.data, line.size, before, strlen(before)) : NULL;
    if (!start)
        return (str){0};
    start += strlen(before);
    size_t rest = line.size - (size_t)(start - line.data);
    const char *end = memchr(start, after, rest);
    return (str){start, end ? (size_t)(end - start) : rest};
}

static oxp_status read_passes(pass_list *out, arena *memory, str reply)
{
    str_map seen = {0};
    for (size_t i = 0; i < COUNT_OF(rewrite_rules); i++)
        OXP_TRY(VEC_PUSH(memory, out, rewrite_rules[i]));
    wire_reader r = wire_read(reply);
    for (wire_field f; message_next(&f, &r, REPLY_LOG_LINE);) {
        str name = between(f.bytes, "GraphTransformer ", ' ');
        /* Disabling all the rules at once would hide which of them it is. */
        if (name.size == 0 || map_get(&seen, name) || str_has_suffix(name, "_RuleBasedTransformer"))
            continue;
        char *copy = arena_copy(memory, name.data, name.size);
        if (!copy)
            return error_memory();
        OXP_TRY(map_put(memory, &seen, str_of(copy), copy));
        OXP_TRY(VEC_PUSH(memory, out, copy));
    }
    return OXP_OK;
}

/* The runtime tries every pass on any graph, so a graph of one node serves, and cannot crash it. */
static oxp_status ask_for_passes(pass_list *out, arena *memory, ort_engine *e, ort_level level,
                                 buffer messages[3])
{
    buffer *model = &messages[0], *request = &messages[1], *reply = &messages[2];
    protocol_put_empty_sequence_model(model, DT_FLOAT32);
    OXP_TRY(buffer_status(model));
    OXP_TRY(ort_link_begin(e, request, ASK_PREPARE));
    wire_put_int(request, REQUEST_LEVEL, level);
    wire_put_int(request, REQUEST_LOG, true);
    OXP_TRY(ort_link_prepare(e, reply, request, buffer_str(model)));
    ort_link_close_session(e, message_int(buffer_str(reply), REPLY_SESSION, 0));
    return read_passes(out, memory, buffer_str(reply));
}

oxp_status ort_list_passes(pass_list *out, arena *memory, engine *e)
{
    ort_level level = ort_deployed_level(e);
    if (level == LEVEL_NONE)
        return OXP_OK;
    buffer messages[3] = {0};
    oxp_status status = ask_for_passes(out, memory, (ort_engine *)e, level, messages);
    for (size_t i = 0; i < COUNT_OF(messages); i++)
        buffer_free(&messages[i]);
    return status;
}

void ort_note_placement(ort_engine *e, str reply, bool whole)
{
    int64_t taken = 0, left = 0;
    wire_reader r = wire_read(reply);
    for (wire_field f; message_next(&f, &r, REPLY_LOG_LINE);) {
        str provider = between(f.bytes, " placed on [", ']');
        int64_t count;
        if (provider.size && str_to_int(&count, between(f.bytes, "Number of nodes: ", ' ')))
            *(str_is(provider, e->accelerator) ? &taken : &left) += count;
        /* CUDA stands behind TensorRT, and rounds as it does. */
        if (provider.size && !str_is(provider, "CPUExecutionProvider"))
            e->common.arithmetic.tf32 = e->accelerator_tf32;
    }
    if (taken > 0) {
        e->common.provider = e->accelerator;
        e->common.arithmetic = e->accelerator_arithmetic;
    }
    if (!whole || left == 0 || e->told_placement)
        return;
    e->told_placement = true;
    if (taken == 0)
        monitor_warn(e->common.options.watcher,
                     "%s took none of the nodes, so this run says nothing about it",
                     e->accelerator);
    else
        monitor_warn(e->common.options.watcher,
                     "%s took %lld nodes, and left %lld to other providers", e->accelerator,
                     (long long)taken, (long long)left);
}
