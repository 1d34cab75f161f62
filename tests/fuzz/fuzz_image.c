/* EXIF data, image files, and their way to a tensor. */
#include "io/formats.h"
#include "io/preprocess.h"
#include "target.h"

static oxp_status exercise(block *file)
{
    int orientation = exif_orientation(block_bytes(file));
    expect(orientation >= 1 && orientation <= 8, "an orientation lies from 1 to 8");

    size_t choice = file->size;
    image_options how = {.letterbox = choice % 2, .filter = choice % FILTER_COUNT};
    image_recipe recipe;
    int64_t channels = choice % 3 ? 2 + (int64_t)(choice % 3) : 1;
    OXP_TRY(image_recipe_make(&recipe, &how, DT_UINT8, 3, (int64_t[]){5, 9, channels}));
    image picture;
    OXP_TRY(image_decode(&picture, block_bytes(file)));
    oxp_tensor *t = NULL;
    oxp_status status = image_to_tensor(&t, NULL, &picture, &recipe);
    expect(status || t->count == (size_t)channels * 5 * 9, "the tensor has the input's shape");
    tensor_unref(t);
    image_free(&picture);
    return status;
}
