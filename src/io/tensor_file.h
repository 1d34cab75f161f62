/* Files and folders of tensors, in any format that docs/reference/files.md lists. */
#ifndef OXP_IO_TENSOR_FILE_H
#define OXP_IO_TENSOR_FILE_H

#include "base/monitor.h"
#include "base/pointer_map.h"
#include "tensor/set.h"

/* Which half of a folder in ONNX's test-data layout, or of Polygraphy's JSON, is meant. */
typedef enum tensor_role {
    ROLE_INPUT,
    ROLE_OUTPUT,
} tensor_role;

/* Open sizes and an open rank are -1. */
typedef struct declared_tensor {
    dtype type;
    int rank;
    int64_t dims[MAX_RANK];
} declared_tensor;

/* The most significant digits and decimals that any number in a text has, and the fewest decimals.
 */
typedef struct text_digits {
    int digits, decimals, fewest_decimals;
} text_digits;

/* Of the text files with fractions that were read, which one program wrote. Start from {0}. */
typedef struct text_survey {
    text_digits digits;
    pointer_map tensors;
    arena memory;
} text_survey;

typedef struct read_options {
    tensor_role role;
    /* What a .pb file at this position holds, since its bytes do not tell. A lone file's
     * position is the number of tensors that are in `out` already. NULL: a tensor if it reads as
     * one, else a sequence or a map. */
    tensor_kind (*kind_at)(void *context, size_t position, bool *optional);
    void *context;
    const monitor *watcher;
    /* What a text file stands for, by its name or else its position; false if nothing. NULL: it
     * comes as a vector. */
    bool (*declared)(declared_tensor *out, void *context, str name, size_t position);
    text_survey *survey; /* or NULL */
} read_options;

/* Appends to `out`. Tensors that the format does not name (a lone .npy, `arr_0`) get the empty
 * name. A raw file has no type or shape: it comes as a vector of bytes whose type is DT_UNKNOWN,
 * for tensor_from_raw. In a folder of .npy or raw files the names are those of the files, without
 * the extension. */
OXP_CHECKED oxp_status tensors_read(oxp_tensors *out, const char *path,
                                    const read_options *options);
/* Whether the ending is that of numbers as text. */
bool has_text_ending(const char *path);
/* Gives a raw file its type and shape; fails when its length does not fit. */
OXP_CHECKED oxp_status tensor_from_raw(oxp_tensor **out, const oxp_tensor *raw, dtype type,
                                       int rank, const int64_t *dims);

/* Streams tensors to `path`, whose ending picks the format; a folder gets the test-data layout.
 * Nothing is replaced before the commit. Commit and abandon both free the writer. */
typedef struct tensor_writer tensor_writer;
OXP_CHECKED oxp_status tensor_writer_open(tensor_writer **out, const char *path, tensor_role role);
/* `tensor` may have either form. `optional` wraps it in an OptionalProto, in a .pb file. */
OXP_CHECKED oxp_status tensor_writer_add(tensor_writer *writer, str name, const oxp_tensor *tensor,
                                         bool optional);
OXP_CHECKED oxp_status tensor_writer_commit(tensor_writer *writer);
/* Leaves *writer NULL, which it may be already. */
OXP_CHECKED oxp_status tensor_writer_commit_held(tensor_writer **writer);
void tensor_writer_abandon(tensor_writer *writer); /* accepts NULL */

#endif
