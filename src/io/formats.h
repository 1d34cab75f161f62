/* What each format gives to tensors_read and tensor_writer. Errors do not name the file. */
#ifndef OXP_IO_FORMATS_H
#define OXP_IO_FORMATS_H

#include "base/file.h"
#include "io/tensor_file.h"

static inline str block_bytes(const block *b)
{
    return (str){b->data, b->size};
}

/* Archives: each adds its arrays under their keys, as they are. */
OXP_CHECKED oxp_status npz_read(oxp_tensors *out, block *file);
OXP_CHECKED oxp_status safetensors_read(oxp_tensors *out, block *file);
OXP_CHECKED oxp_status polygraphy_read(oxp_tensors *out, block *file, const monitor *watcher);

/* Adds the tensor, and drops the caller's reference to it either way. */
static inline oxp_status tensor_set_give(oxp_tensors *set, str name, oxp_tensor *tensor)
{
    oxp_status status = tensor_set_add(set, name, tensor);
    tensor_unref(tensor);
    return status;
}

typedef struct writer_format writer_format;

struct tensor_writer {
    const writer_format *format;
    const char *path;
    tensor_role role;
    out_file *file; /* NULL for a folder */
    size_t count;   /* of calls to the format's `add` that are done */
    size_t unnamed; /* of tensors that were keyed by their position */
    str_map keys;   /* in an archive */
    bool failed;    /* part of a tensor may have been written */
    void *state;    /* the format's own, in `memory` */
    block_cache *cache;
    arena memory;
};

/* Only `add` must be set. `release` is called after either a commit or a failure. */
struct writer_format {
    const char *ending;
    bool single;  /* holds one value */
    bool archive; /* holds only tensors, each under its own key */
    oxp_status (*begin)(tensor_writer *w);
    oxp_status (*add)(tensor_writer *w, str name, const oxp_tensor *t, bool optional);
    oxp_status (*finish)(tensor_writer *w);
    void (*release)(tensor_writer *w);
};

extern const writer_format npz_format, safetensors_format, polygraphy_format, test_data_format;

static inline oxp_status out_file_write_buffer(out_file *file, const buffer *b)
{
    OXP_TRY(buffer_status(b));
    return out_file_write(file, buffer_text(b), b->size);
}

#endif
