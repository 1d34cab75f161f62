#include "trace/summary.h"

tensor_summary tensor_summarise(const oxp_tensor *t)
{
    bool plain = t->kind == KIND_TENSOR;
    return (tensor_summary){
        .kind = t->kind,
        .type = t->type,
        .rank = plain ? t->rank : -1,
        .dims = t->dims,
        .items = t->kind == KIND_MAP ? t->items[0]->count : t->count,
        .stats = tensor_statistics(t),
    };
}
