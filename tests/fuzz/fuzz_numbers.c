/* Tensors as text, and the guess at a raw file's type. */
#include "io/formats.h"
#include "io/raw.h"
#include "io/tensor_text.h"
#include "target.h"

static oxp_status exercise(block *file)
{
    static const declared_tensor shapes[] = {{DT_FLOAT32, 2, {-1, -1}},
                                             {DT_INT8, 3, {-1, 2, -1}},
                                             {DT_FLOAT16, -1},
                                             {DT_BOOL, 0},
                                             {DT_INT4, 2, {0, -1}}};
    oxp_tensor *t;
    for (size_t i = 0; i <= COUNT_OF(shapes); i++) {
        t = NULL;
        tolerate(tensor_text_read(&t, NULL, block_bytes(file),
                                  i < COUNT_OF(shapes) ? &shapes[i] : NULL, file->size % 2));
        expect(!t || t->count > 0, "a tensor from text has elements");
        tensor_unref(t);
    }
    OXP_TRY(tensor_view(&t, file, file->data, DT_FLOAT32, FORM_STORED, 2,
                        (int64_t[]){(int64_t)file->size / 8, 2}));
    raw_warn_of_type(&(monitor){0}, str_of("x"), t, true);
    tensor_unref(t);
    return OXP_OK;
}
