/* TensorProto, SparseTensorProto, SequenceProto, MapProto and OptionalProto. */
#include "io/pb.h"
#include "mutate_wire.h"
#include "values.h"

static oxp_status read_as(block *file, tensor_kind kind, bool optional)
{
    oxp_tensor *t;
    str name;
    OXP_TRY(pb_read(&t, &name, file, kind, optional));
    return use_value(t);
}

static oxp_status exercise(block *file)
{
    for (tensor_kind kind = KIND_TENSOR; kind <= KIND_MAP; kind++)
        tolerate(read_as(file, kind, true));
    tolerate(read_as(file, KIND_MAP, false));
    oxp_tensor *t;
    str name;
    OXP_TRY(pb_read_any(&t, &name, file));
    return use_value(t);
}
